---
- name: Install the node tool, the boot gate and the health check
  gpufleet.core._step:
    name: node.role
    role: gpu_health
  register: __gpu_health_result

- name: Report
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __gpu_health_result }}"
