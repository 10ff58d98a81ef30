---
- name: Undo the node's own part
  block:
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
        # A host that has dropped out may still have the files that name the hooks.
        slurm_is_pending: >-
          {{ __remove_slurm.texts | default(none) is none or (__remove_slurm.texts != {} and not __remove_is_whole | bool) }}
      register: __remove_result
      when: __remove_survey.has_record

    - name: Report
      ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
      vars:
        __platform_result: "{{ __remove_result }}"

    - name: Resume it
      ansible.builtin.import_role:
        name: gpufleet.core._service
        tasks_from: put_back
      when: not __remove_result.driver_is_gone | default(__remove_survey.driver_is_gone | default(false))
  rescue:
    - name: Say where it stands
      ansible.builtin.fail:
        msg: "{{ ansible_failed_result.msg }} The removal is part of the way, and a drained node stays so. Run again to finish it."
  always:
    - name: Unlock it
      gpufleet.core._remove:
        step: unlock
