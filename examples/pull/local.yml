---
- name: Keep this node's GPUs usable
  ansible.builtin.import_playbook: gpufleet.core.node
