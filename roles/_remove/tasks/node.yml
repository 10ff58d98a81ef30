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
      register: __remove_result

    # Also where this run has not drained it, since one that was cut short may have.
    - name: Resume it
      ansible.builtin.import_role:
        name: gpufleet.core._drain
        tasks_from: put_back
      when: __remove_result.may_resume
  rescue:
    - name: Say where it stands
      gpufleet.core._step:
        name: summary.fail
        msg: >-
          {{ ansible_failed_result.msg }} The removal is unfinished, and the node stays drained if it was.
          Run remove.yml again to finish it.
  always:
    - name: Unlock it
      gpufleet.core._step:
        name: remove.unlock
