---
# What each role hands to its module.
__platform_settings:
  lock_timeout: "{{ gpufleet_package_lock_timeout }}"
  allow_container_stop: "{{ gpufleet_allow_container_stop }}"
  proxy: "{{ gpufleet_proxy }}"
  no_proxy: "{{ gpufleet_no_proxy }}"
  list_needs: "{{ __platform_lists_needs | default(false) }}"
  add_epel: "{{ gpufleet_add_epel }}"
  epel:
    repo_url: "{{ gpufleet_epel_repo_url }}"
    key_url: "{{ gpufleet_epel_key_url }}"
    key_fingerprint: "{{ gpufleet_epel_key_fingerprint | string }}"
  drained_by_site: "{{ gpufleet_drained_by_site }}"
  in_kubernetes: "{{ 'kubernetes_nodes' in group_names and gpufleet_kubernetes | bool }}"
  break_lock: "{{ gpufleet_break_lock }}"
  next_kernel: "{{ gpufleet_next_kernel | string }}"
  image_gpu: "{{ gpufleet_image_gpu }}"
  image_kernel: "{{ gpufleet_image_kernel }}"
  image_all_kernels: "{{ gpufleet_image_all_kernels }}"
  image_strip: "{{ gpufleet_image_strip }}"
  image_pins: "{{ __image_repeated.pins | default({}) }}"
  image_secure_boot: "{{ gpufleet_image_secure_boot }}"
# Of the roles that make a node's GPUs usable, as far as they have run.
__platform_results:
  - "{{ __nvidia_driver_result | default({'changed': false}) }}"
  - "{{ __nvidia_container_toolkit_result | default({'changed': false}) }}"
  - "{{ __gpu_runtime_result | default({'changed': false}) }}"
  - "{{ {'changed': __slurm_gpu_planned.plan.has_work | default(false)} }}"
# Engines from which the runtime was taken on purpose are no fault.
__doctor_ignore: >-
  {{ gpufleet_doctor_ignore + (['engines'] if gpu_runtime_state | default('') == 'absent' else []) }}
