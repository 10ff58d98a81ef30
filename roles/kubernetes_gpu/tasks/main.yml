---
- name: Look at the cluster  # noqa: run-once[task]
  gpufleet.core._kubernetes:
    step: survey
    hosts: "{{ ansible_play_hosts_all }}"
    settings: "{{ __kubernetes_gpu_settings }}"
  delegate_to: "{{ __kubernetes_gpu_control }}"
  run_once: true
  register: __kubernetes_gpu_survey

- name: Report  # noqa: run-once[task]
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __kubernetes_gpu_survey }}"
  run_once: true

- name: Give it the nodes' GPUs
  ansible.builtin.import_tasks: nodes.yml
  when: not __kubernetes_gpu_survey.is_unreachable | default(false)
