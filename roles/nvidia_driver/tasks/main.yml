---
- name: Bring the driver up
  ansible.builtin.import_tasks: ensure.yml
  when: __platform.skip == ''

- name: Reboot into the driver
  ansible.builtin.include_tasks: reboot.yml
  when: __nvidia_driver_result.reboot | default(false)
