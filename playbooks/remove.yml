---
- name: Take gpufleet off the nodes
  hosts: "{{ 'all:!gpufleet_images' if 'gpufleet_images' in groups else 'all' }}"
  become: true
  gather_facts: false
  vars:
    __drain_purpose: remove
    __gpufleet_takes_lock: true
  roles:
    - gpufleet.core._platform
  tasks:
    - name: Leave out a host that has no Python, and so nothing of ours
      ansible.builtin.meta: end_host
      when: __platform.python == ''

    - name: Undo what its record lists
      ansible.builtin.import_role:
        name: gpufleet.core._remove
