---
- name: Take gpufleet off the nodes
  hosts: "{{ 'all:!gpufleet_images' if 'gpufleet_images' in groups else 'all' }}"
  become: true
  gather_facts: false
  vars:
    __service_purpose: remove
    __service_reason: gpufleet is being removed
    __remove_controller: "{{ groups.slurm_controllers | default([]) | first | default('') }}"
    __remove_members: "{{ groups.slurm_controllers | default([]) | union(groups.slurm_nodes | default([])) }}"
    __remove_restores_slurm: "{{ inventory_hostname in __remove_members and __remove_slurm.texts | default(0, true) is mapping }}"
  roles:
    - gpufleet.core._platform
  tasks:
    - name: Leave out a host that has no Python, and so nothing of ours
      ansible.builtin.meta: end_host
      when: __platform.python == ''

    - name: Look for its record
      gpufleet.core._remove:
        step: survey
      register: __remove_survey

    - name: Take it out of service
      when: __remove_survey.has_record
      block:
        - name: Drain it, and wait for its work to end
          ansible.builtin.import_role:
            name: gpufleet.core._service
            tasks_from: take_out
      rescue:
        - name: Resume it
          ansible.builtin.import_role:
            name: gpufleet.core._service
            tasks_from: put_back

        - name: Leave it as it was
          ansible.builtin.fail:
            msg: "{{ ansible_failed_result.msg }} Nothing was removed."

    - name: Work out Slurm's files  # noqa: run-once[task]
      gpufleet.core._remove:
        step: plan_slurm
        outside: "{{ __remove_members | difference(ansible_play_batch) }}"
      delegate_to: "{{ __remove_controller or inventory_hostname }}"
      run_once: true
      register: __remove_slurm
      when: __remove_controller != '' and __remove_members | intersect(ansible_play_batch) != []

    - name: Report  # noqa: run-once[task]
      ansible.builtin.import_tasks: ../roles/_platform/tasks/report.yml
      vars:
        __platform_result: "{{ __remove_slurm }}"
      run_once: true

    - name: Restore them
      gpufleet.core._remove:
        step: restore_slurm
        texts: "{{ __remove_slurm.texts }}"
        earlier: "{{ __remove_slurm.earlier }}"
      when: __remove_restores_slurm | bool

    - name: Restart Slurm's controller
      gpufleet.core._remove:
        step: restart_slurm
      when: __remove_restores_slurm | bool and 'slurm_controllers' in group_names

    - name: Restart its nodes
      gpufleet.core._remove:
        step: restart_slurm
      when: __remove_restores_slurm | bool and 'slurm_controllers' not in group_names

    - name: Take it out of the device plugin's nodes
      ansible.builtin.import_role:
        name: gpufleet.core._service
        tasks_from: in_kubernetes
      vars:
        __service_step: leave_kubernetes
      throttle: 1

    - name: Remove what was added, and restore what was replaced
      gpufleet.core._remove:
        step: remove
        driver: "{{ gpufleet_remove_driver }}"
        slurm_is_pending: "{{ __remove_slurm.texts | default(none) is none }}"
        platform: "{{ __platform_settings }}"
      register: __remove_result
      when: __remove_survey.has_record

    - name: Report
      ansible.builtin.import_tasks: ../roles/_platform/tasks/report.yml
      vars:
        __platform_result: "{{ __remove_result }}"

    - name: Resume it
      ansible.builtin.import_role:
        name: gpufleet.core._service
        tasks_from: put_back
      when: not __remove_result.driver_is_gone | default(false)
