---
- name: Look at the system
  gpufleet.core._step:
    name: host.look_at_any
  register: __any_host
  tags: gpufleet_prepare

- name: Report
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __any_host }}"
