---
- name: Set the GPUs, and have each boot do so
  gpufleet.core._step:
    name: node.role
    role: gpu_config
  register: __gpu_config_result

- name: Report
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __gpu_config_result }}"
