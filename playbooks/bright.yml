---
- name: Add DGX nodes to a Bright cluster
  hosts: "{{ 'bright_heads' if 'bright_heads' in groups else 'localhost' }}"
  become: true
  gather_facts: false
  vars:
    __gpufleet_playbook: bright
  pre_tasks:
    - name: Require a head node
      ansible.builtin.assert:
        that: "'bright_heads' in group_names"
        fail_msg: Put the active head node into the group bright_heads.
        quiet: true
  roles:
    - gpufleet.core.bright
  tasks:
    - name: Sum up  # noqa: run-once[task]
      gpufleet.core._step:
        name: summary.close
      run_once: true
      tags: always
