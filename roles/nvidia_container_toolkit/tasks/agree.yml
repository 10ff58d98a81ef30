---
- name: Install the version that suits the other hosts too
  gpufleet.core._step:
    name: node.role
    role: nvidia_container_toolkit
    agrees: true
  register: __nvidia_container_toolkit_result

- name: Report
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __nvidia_container_toolkit_result }}"
