---
- name: Reboot
  ansible.builtin.reboot:
    reboot_timeout: 1800  # a DGX takes a quarter of an hour

- name: Finish after the reboot
  ansible.builtin.include_tasks: ensure.yml
  vars:
    __nvidia_driver_has_rebooted: true
  when: not ansible_check_mode
