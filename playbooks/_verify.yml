---
- name: See that the GPUs are usable
  hosts: "{{ 'all:!gpufleet_images' if 'gpufleet_images' in groups else 'all' }}"
  become: true
  gather_facts: false
  tasks:
    - name: Check the nodes that have a driver
      when:
        - __platform.skip == '' or (gpufleet_expected_gpus | int > 0 and __platform.python != '')
        - __platform.is_taken is not defined
        - nvidia_driver_package_state | default('present') != 'absent'
        # After a preview, the node still lacks what was previewed.
        - not (ansible_check_mode and __platform_results | select('changed') | list != [])
      block:
        - name: Fail on an error, unless the reboot or restart that cures it is reported as pending
          ansible.builtin.import_role:
            name: gpufleet.core._doctor
          vars:
            ansible_python_interpreter: "{{ __platform.python }}"
            __doctor_fail_on: >-
              {{ 'lasting_error' if __platform_results | map(attribute='pending', default=[]) | flatten else 'error' }}

        - name: Say what the doctor has found
          ansible.builtin.debug:
            msg: "{{ __doctor_result.lines }}"
          when: __doctor_result.report.findings + __doctor_result.report.unchecked != []
