---
- name: Reboot
  ansible.builtin.reboot:
    reboot_timeout: 1800  # a DGX takes a quarter of an hour

- name: Finish after the reboot
  gpufleet.core._step:
    name: node.role
    role: nvidia_driver
    has_rebooted: true
  register: __nvidia_driver_result

- name: Report
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __nvidia_driver_result }}"
