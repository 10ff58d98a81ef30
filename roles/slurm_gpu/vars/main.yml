---
__slurm_gpu_controller: "{{ groups.slurm_controllers | default([]) | first | default('') }}"
__slurm_gpu_members: "{{ groups.slurm_controllers | default([]) | union(groups.slurm_nodes | default([])) }}"
__slurm_gpu_outside: "{{ __slurm_gpu_members | difference(ansible_play_batch + [__slurm_gpu_controller]) }}"
__slurm_gpu_plan: "{{ __slurm_gpu_planned.plan }}"
__slurm_gpu_controllers_python: >-
  {{ hostvars[__slurm_gpu_controller].__any_host.python
     | default(hostvars[__slurm_gpu_controller].ansible_python_interpreter | default('auto_silent'), true) }}
__slurm_gpu_cluster:
  settings: "{{ slurm_gpu_settings }}"
  cgroup_settings: "{{ slurm_gpu_cgroup_settings }}"
  partition: "{{ slurm_gpu_partition }}"
  oversubscribe: "{{ slurm_gpu_oversubscribe }}"
  shards: "{{ slurm_gpu_shards }}"
  mps: "{{ slurm_gpu_mps }}"
  configless: "{{ slurm_gpu_configless }}"
  compute_modes: "{{ slurm_gpu_compute_modes }}"
  spank: "{{ slurm_gpu_spank }}"
  allow_unsafe_changes: "{{ slurm_gpu_allow_unsafe_changes }}"
  overwrite_node_files: "{{ slurm_gpu_overwrite_node_files }}"
  config_path: "{{ slurm_gpu_config_path }}"
__slurm_gpu_host:
  name: "{{ inventory_hostname }}"
  is_in_play: true
  is_controller: "{{ inventory_hostname == __slurm_gpu_controller }}"
  is_node: "{{ 'slurm_nodes' in group_names or __any_host.is_image }}"
  address: "{{ slurm_gpu_address or ansible_host | default(inventory_hostname) }}"
  is_address_set: "{{ slurm_gpu_address != '' }}"
  autodetect: "{{ slurm_gpu_autodetect }}"
  gpus: "{{ slurm_gpu_gpus }}"
  node_settings: "{{ slurm_gpu_node_settings }}"
