---
- name: See that the GPUs are usable
  hosts: "{{ 'all:!gpufleet_images' if 'gpufleet_images' in groups else 'all' }}"
  become: true
  gather_facts: false
  tasks:
    - name: Ask the doctor
      gpufleet.core._step:
        name: node.verify
      register: __verdict
      tags: gpu_doctor

    - name: Fail on an error, unless the reboot or restart that cures it is pending
      gpufleet.core._step:
        name: summary.fail
        msg: "{{ __verdict.refusal }}"
      when: __verdict.refusal | default('') != ''
      tags: gpu_doctor

    - name: Sum up  # noqa: run-once[task]
      gpufleet.core._step:
        name: summary.close
      run_once: true
      tags: always
