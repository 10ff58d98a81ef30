---
- name: Undo the node's own part
  block:
    - name: Take it out of the device plugin's nodes
      gpufleet.core._step:
        name: drain.leave_kubernetes
      delegate_to: "{{ __remove_survey.kubectl_host or inventory_hostname }}"
      throttle: 1
      when: __remove_survey.kubectl_host != ''

    - name: Remove what was added, and restore what was replaced
      gpufleet.core._step:
        name: remove.remove
        slurm_is_pending: "{{ __remove_review.is_pending }}"
      register: __remove_result
      when: __remove_survey.has_record

    - name: Report
      ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
      vars:
        __platform_result: "{{ __remove_result }}"

    - name: Resume it
      ansible.builtin.import_role:
        name: gpufleet.core._drain
        tasks_from: put_back
      when: not __remove_result.driver_is_gone | default(__remove_survey.driver_is_gone)
  rescue:
    - name: Say where it stands
      ansible.builtin.fail:
        msg: "{{ ansible_failed_result.msg }} The removal is part of the way, and a drained node stays so. Run again to finish it."
  always:
    - name: Unlock it
      gpufleet.core._step:
        name: remove.unlock
