---
- name: Look at the system and its GPUs
  gpufleet.core._step:
    name: host.look
  register: __platform
  tags: gpufleet_prepare

- name: Report
  ansible.builtin.import_tasks: report.yml
  vars:
    __platform_result: "{{ __platform }}"
