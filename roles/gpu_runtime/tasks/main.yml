---
- name: Configure the container engines
  gpufleet.core._step:
    name: node.role
    role: gpu_runtime
  register: __gpu_runtime_result

- name: Report
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __gpu_runtime_result }}"
