---
# A dead host drops out here. In the next play it would stop the upgrade of all the others.
- name: Find the hosts that answer
  hosts: "{{ 'all:!gpufleet_images' if 'gpufleet_images' in groups else 'all' }}"
  gather_facts: false
  tasks:
    - name: Connect
      ansible.builtin.raw: "true"
      become: false
      changed_when: false
      check_mode: false

- name: Preview the upgrade, and download its packages
  hosts: "{{ 'all:!gpufleet_images' if 'gpufleet_images' in groups else 'all' }}"
  become: true
  gather_facts: false
  any_errors_fatal: true
  vars:
    __gpufleet_takes_lock: true
  roles:
    - gpufleet.core.gpu_upgrade

- name: Upgrade a canary, and then the rest in batches
  # In the inventory's order, so that the canary is its first node that is due.
  hosts: >-
    {{ groups.gpufleet_upgrade_begun | default([])
       + groups.all | select('in', groups.gpufleet_upgrade_due | default([])) | list or '!all' }}
  serial:
    - "{{ groups.gpufleet_upgrade_begun | default([0]) | length }}"
    - "{{ hostvars[groups.gpufleet_upgrade_due[0]].__gpu_upgrade_batch if 'gpufleet_upgrade_due' in groups else 1 }}"
  become: true
  gather_facts: false
  vars:
    __drain_purpose: upgrade
    __gpufleet_takes_lock: true
  tasks:
    - name: Upgrade the node
      ansible.builtin.import_role:
        name: gpufleet.core.gpu_upgrade
        tasks_from: node
