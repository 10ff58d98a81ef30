---
- name: Reboot
  ansible.builtin.reboot:
    reboot_timeout: 1800  # a DGX takes a quarter of an hour

- name: Finish after the reboot
  gpufleet.core._step:
    name: node.provision
    has_rebooted: true
  async: "{{ 0 if ansible_check_mode else gpufleet_async_timeout | int }}"
  register: __node
