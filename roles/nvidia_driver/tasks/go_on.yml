---
# Each is included, since a task that is skipped would still replace what is registered.
- name: Agree on the version
  ansible.builtin.include_tasks: agree.yml
  when: __nvidia_driver_result.must_agree

- name: Reboot into the driver
  ansible.builtin.include_tasks: reboot.yml
  when: __nvidia_driver_result.reboot | default(false)
