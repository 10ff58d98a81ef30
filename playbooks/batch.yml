---
- name: Write the documents for a cloud's batch service
  hosts: localhost
  gather_facts: false
  vars:
    __gpufleet_playbook: batch
  roles:
    - gpufleet.core.cloud_batch
  tasks:
    - name: Sum up  # noqa: run-once[task]
      gpufleet.core._step:
        name: summary.close
      run_once: true
      tags: always
