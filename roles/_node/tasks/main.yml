---
- name: Bring the driver, the toolkit, the engines and the GPUs' settings up
  gpufleet.core._step:
    name: node.provision
  async: "{{ 0 if ansible_check_mode else gpufleet_async_timeout | int }}"
  register: __node

- name: Reboot into the driver
  ansible.builtin.include_tasks: reboot.yml
  when: __node.reboot | default(false)
