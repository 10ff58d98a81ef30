---
- name: Keep Docker's networks clear of the site's
  ansible.builtin.include_tasks: overlaps.yml
  when:
    - __platform.skip == ''
    - gpu_runtime_state == 'present'
    - gpu_runtime_site_networks + gpu_runtime_docker_settings | select('match', 'bip|fixed-cidr|default-address') | list != []
