---
- name: Check the fleet's GPUs
  hosts: "{{ 'all:!gpufleet_images' if 'gpufleet_images' in groups else 'all' }}"
  become: "{{ gpufleet_doctor_become | default(true) }}"
  gather_facts: false
  tasks:
    - name: Try the selection before any node is asked, and see whether the fabric is wanted  # noqa: run-once[task]
      gpufleet.core._step:
        name: doctor.plan
      vars:
        __gpufleet_playbook: doctor
      run_once: true
      register: __doctor_plan

    - name: Ask each node, and keep those that do not answer for the report
      gpufleet.core._step:
        name: doctor.ask
        with_ports: "{{ __doctor_plan.reads_fabric }}"
      register: __doctor_result
      ignore_unreachable: true
      ignore_errors: true

    - name: Write the reports  # noqa: run-once[task]
      gpufleet.core._step:
        name: doctor.write_reports
        registered: __doctor_result
        with_fabric: "{{ __doctor_plan.reads_fabric }}"
      run_once: true
      register: __doctor_fleet

    - name: Sum up  # noqa: run-once[task]
      gpufleet.core._step:
        name: summary.close
        only: "{{ __doctor_fleet.selected }}"
      run_once: true

    - name: Fail if a node is not usable, or gave no report  # noqa: run-once[task]
      ansible.builtin.fail:
        msg: "These nodes are not usable, or gave no report: {{ __doctor_fleet.unusable }}. The summary above says why."
      run_once: true
      when: __doctor_fleet.must_fail
