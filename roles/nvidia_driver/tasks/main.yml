---
- name: Install and load the driver
  gpufleet.core._step:
    name: node.role
    role: nvidia_driver
  register: __nvidia_driver_result

- name: Report
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __nvidia_driver_result }}"

- name: Go on where the step has ended early
  ansible.builtin.include_tasks: go_on.yml
  when: __nvidia_driver_result.must_agree | default(false) or __nvidia_driver_result.reboot | default(false)
