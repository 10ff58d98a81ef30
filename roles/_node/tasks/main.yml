---
- name: Bring the driver, the toolkit, the engines and the GPUs' settings up
  gpufleet.core._step:
    name: node.provision
  async: "{{ 0 if ansible_check_mode else gpufleet_async_timeout | int }}"
  register: __node

- name: Go on where the step has ended early
  ansible.builtin.include_tasks: go_on.yml
  when: __node.must_agree | default(false) or __node.reboot | default(false)
