---
# The part of site.yml that needs no other host, for ansible-pull.
- name: Turn nodes into GPU container hosts
  ansible.builtin.import_playbook: _provision.yml
  vars:
    __gpufleet_playbook: node
    __gpufleet_is_pulled: true

- name: See that the GPUs are usable
  ansible.builtin.import_playbook: _verify.yml
