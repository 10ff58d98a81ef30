---
- name: Lock the fleet's versions
  hosts: "{{ 'all:!gpufleet_images' if 'gpufleet_images' in groups else 'all' }}"
  become: true
  gather_facts: false
  tasks:
    - name: Read the earlier lock before any node is asked  # noqa: run-once[task]
      gpufleet.core._step:
        name: lock.check
      vars:
        __gpufleet_playbook: lock
      run_once: true

    - name: Ask each node, and go on without those that do not answer
      gpufleet.core._step:
        name: lock.ask
      check_mode: true
      ignore_unreachable: true

    - name: Write the lock  # noqa: run-once[task]
      gpufleet.core._step:
        name: lock.write
      run_once: true

    - name: Sum up  # noqa: run-once[task]
      gpufleet.core._step:
        name: summary.close
      run_once: true
