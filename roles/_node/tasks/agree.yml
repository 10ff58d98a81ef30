---
- name: Bring them up at the versions that suit the other hosts too
  gpufleet.core._step:
    name: node.provision
    agrees: true
  async: "{{ 0 if ansible_check_mode else gpufleet_async_timeout | int }}"
  register: __node
