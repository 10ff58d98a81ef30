---
__slurm_gpu_controller: "{{ groups.slurm_controllers | default([]) | first | default('') }}"
__slurm_gpu_members: "{{ groups.slurm_controllers | default([]) | union(groups.slurm_nodes | default([])) }}"
__slurm_gpu_plan: "{{ __slurm_gpu_planned.plan }}"
__slurm_gpu_controllers_python: >-
  {{ hostvars[__slurm_gpu_controller].__any_host.python
     | default(hostvars[__slurm_gpu_controller].ansible_python_interpreter | default('auto_silent'), true) }}
__slurm_gpu_source:
  packages: "{{ slurm_gpu_packages }}"
  repo_url: "{{ slurm_gpu_repo_url }}"
  key_url: "{{ slurm_gpu_key_url }}"
  key_fingerprint: "{{ slurm_gpu_key_fingerprint | string }}"
__slurm_gpu_boot:
  configless: "{{ slurm_gpu_configless }}"
  config_server: "{{ slurm_gpu_config_server }}"
  key_source: "{{ slurm_gpu_munge_key_source }}"
  key_command: "{{ slurm_gpu_munge_key_command }}"
  key_in_image: "{{ slurm_gpu_munge_key_in_image }}"
# An image belongs to no cluster yet.
__slurm_gpu_cluster: >-
  {{ {'spank': slurm_gpu_spank | bool, 'compute_modes': slurm_gpu_compute_modes} if __any_host.is_image
     else __slurm_gpu_agreed.cluster }}
__slurm_gpu_host: >-
  {{ __slurm_gpu_own | combine({'config_path': slurm_gpu_config_path} if __any_host.is_image
                               else __slurm_gpu_agreed.hosts.get(inventory_hostname, __slurm_gpu_agreed.common)) }}
__slurm_gpu_own:
  name: "{{ inventory_hostname }}"
  is_in_play: true
  is_controller: "{{ inventory_hostname == __slurm_gpu_controller }}"
  is_node: "{{ 'slurm_nodes' in group_names or __any_host.is_image }}"
  address: "{{ slurm_gpu_address or ansible_host | default(inventory_hostname) }}"
  is_address_set: "{{ slurm_gpu_address != '' }}"
  autodetect: "{{ slurm_gpu_autodetect }}"
  gpus: "{{ slurm_gpu_gpus }}"
  node_settings: "{{ slurm_gpu_node_settings }}"
  switch: "{{ slurm_gpu_switch }}"
  like: "{{ slurm_gpu_like }}"
