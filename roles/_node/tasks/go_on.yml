---
# Each is included, since a task that is skipped would still replace what is registered.
- name: Agree on the versions
  ansible.builtin.include_tasks: agree.yml
  when: __node.must_agree

- name: Reboot into the driver
  ansible.builtin.include_tasks: reboot.yml
  when: __node.reboot | default(false)
