---
- name: See that the GPUs are usable
  hosts: "{{ 'all:!gpufleet_images' if 'gpufleet_images' in groups else 'all' }}"
  become: true
  gather_facts: false
  tags: gpu_doctor
  tasks:
    - name: Fail on an error, unless the reboot or restart that cures it is reported as pending
      gpufleet.core._step:
        name: node.verify
      register: __verdict

    - name: Say what the doctor has found
      ansible.builtin.debug:
        msg: "{{ __verdict.summary }}"
      when: __verdict.summary is defined
