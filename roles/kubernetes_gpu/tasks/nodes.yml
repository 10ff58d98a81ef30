---
- name: Set up the node's runtime and swap
  gpufleet.core._kubernetes:
    step: prepare
    settings: "{{ __kubernetes_gpu_settings }}"
    cluster: "{{ __kubernetes_gpu_survey.cluster }}"
    name: "{{ kubernetes_gpu_node_name }}"
    toolkit_coming: "{{ ansible_check_mode and __nvidia_container_toolkit_result.installs | default(false) }}"
    is_pending: "{{ __platform_results | map(attribute='pending', default=[]) | flatten != [] }}"
    allow_container_stop: "{{ gpufleet_allow_container_stop }}"
  register: __kubernetes_gpu_result
  when: __platform.is_taken is not defined  # an upgrade may have paused its plugin

- name: Report
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __kubernetes_gpu_result }}"

- name: Deploy the device plugin, and see that the GPUs are allocatable  # noqa: run-once[task]
  gpufleet.core._kubernetes:
    step: deploy
    settings: "{{ __kubernetes_gpu_settings }}"
    cluster: "{{ __kubernetes_gpu_survey.cluster }}"
    nodes: >-
      {{ ansible_play_batch | map('extract', hostvars, '__kubernetes_gpu_result')
         | selectattr('node', 'defined') | map(attribute='node') | list }}
  delegate_to: "{{ __kubernetes_gpu_control }}"
  run_once: true
  register: __kubernetes_gpu_deployed

- name: Report  # noqa: run-once[task]
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __kubernetes_gpu_deployed }}"
  run_once: true

- name: Keep GPUs from pods that ask for none
  gpufleet.core._kubernetes:
    step: isolate
  register: __kubernetes_gpu_isolated
  when:
    - __kubernetes_gpu_result.node.needs_isolation | default(false)
    - __kubernetes_gpu_result.node.name not in __kubernetes_gpu_deployed.held

- name: Report
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __kubernetes_gpu_isolated }}"
