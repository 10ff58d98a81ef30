---
- name: Compare the networks
  vars:
    ansible_python_interpreter: "{{ __platform.python }}"
    __gpu_runtime_overlaps: >-
      {{ gpu_runtime_docker_settings | gpufleet.core._network_overlaps(
           __gpu_runtime_routes.stdout | default(''), gpu_runtime_site_networks,
           __gpu_runtime_daemon_json.content | default('')) }}
    __gpu_runtime_has_docker: "{{ 'docker' in ansible_facts.gpufleet.engines }}"
  block:
    - name: Read the node's routes
      ansible.builtin.command:
        argv: [ip, -json, route, show, table, all]
      register: __gpu_runtime_routes
      changed_when: false
      check_mode: false
      timeout: 60
      when: not __platform.is_image

    - name: Read the networks that Docker has
      ansible.builtin.slurp:
        src: /etc/docker/daemon.json
      register: __gpu_runtime_daemon_json
      failed_when: __gpu_runtime_daemon_json is failed and 'not found' not in __gpu_runtime_daemon_json.msg | lower
      when: gpu_runtime_site_networks != []

    - name: Refuse networks that overlap
      ansible.builtin.fail:
        msg: "{{ __gpu_runtime_refused | join(' ') }}"
      when: __gpu_runtime_refused != []
      vars:
        __gpu_runtime_refused: >-
          {{ __gpu_runtime_overlaps.asked + (__gpu_runtime_overlaps.standing
             if gpu_runtime_install_docker | bool and not __gpu_runtime_has_docker | bool else []) }}

    - name: Name the overlaps that the installed Docker already has
      ansible.builtin.debug:
        msg: "{{ __gpu_runtime_overlaps.standing }}"
      when: __gpu_runtime_has_docker | bool and __gpu_runtime_overlaps.standing != []
