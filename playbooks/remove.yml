---
- name: Rehearse taking gpufleet off the nodes
  hosts: "{{ 'all:!gpufleet_images' if 'gpufleet_images' in groups else 'all' }}"
  become: true
  gather_facts: false
  vars:
    __gpufleet_playbook: remove
    __gpufleet_takes_lock: true
  tasks:
    - name: Look at the system
      gpufleet.core._step:
        name: remove.look
      register: __remove_looked

    - name: Leave out a host that has no Python, and so nothing of ours
      ansible.builtin.meta: end_host
      when: __remove_looked.python == ''

    - name: Rehearse, and put the nodes in order
      ansible.builtin.import_role:
        name: gpufleet.core._remove

- name: Give Slurm its files back, under its jobs
  hosts: "{{ (hostvars[groups.gpufleet_remove[0]].__remove_order.carrier if 'gpufleet_remove' in groups else '') or '!all' }}"
  become: true
  gather_facts: false
  vars:
    __slurm_gpu_controller: "{{ groups.slurm_controllers[0] }}"
  tasks:
    - name: Change the whole cluster from one host
      ansible.builtin.import_role:
        name: gpufleet.core._remove
        tasks_from: slurm

- name: Take gpufleet off the nodes that need no drain
  hosts: "{{ 'gpufleet_remove' if 'gpufleet_remove' in groups else '!all' }}"
  become: true
  gather_facts: false
  vars:
    __drain_purpose: remove
  tasks:
    - name: Undo what the record lists
      ansible.builtin.import_role:
        name: gpufleet.core._remove
        tasks_from: in_service

- name: Drain the others, a few at a time
  hosts: "{{ (hostvars[groups.gpufleet_remove[0]].__remove_order.draining if 'gpufleet_remove' in groups else []) or '!all' }}"
  serial: "{{ hostvars[groups.gpufleet_remove[0]].__remove_order.batch if 'gpufleet_remove' in groups else 1 }}"
  max_fail_percentage: 0  # a node that fails stays drained, so no further one is
  become: true
  gather_facts: false
  vars:
    __drain_purpose: remove
  tasks:
    - name: Undo what the record lists
      ansible.builtin.import_role:
        name: gpufleet.core._remove
        tasks_from: drained

- name: Sum up
  hosts: "{{ 'all:!gpufleet_images' if 'gpufleet_images' in groups else 'all' }}"
  gather_facts: false
  tasks:
    - name: Fail a node that was passed over
      gpufleet.core._step:
        name: summary.fail
        msg: "{{ __remove_passed_over }}"
      when: __remove_passed_over | default('') != ''

    - name: Sum up  # noqa: run-once[task]
      gpufleet.core._step:
        name: summary.close
      run_once: true
      tags: always
