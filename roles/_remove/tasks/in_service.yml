---
- name: Leave the node as it was, if Slurm's part has failed
  when: __remove_order.carrier != '' and hostvars[__remove_order.carrier].__remove_slurm_failure is defined
  block:
    - name: Resume it
      ansible.builtin.import_role:
        name: gpufleet.core._drain
        tasks_from: put_back
  always:
    - name: Unlock it
      gpufleet.core._step:
        name: remove.unlock

    - name: Fail
      gpufleet.core._step:
        name: summary.fail
        msg: "{{ hostvars[__remove_order.carrier].__remove_slurm_failure }} Nothing else was removed."

- name: Unlock a node that needs a drain, until its turn
  gpufleet.core._step:
    name: remove.unlock
  when: __remove_survey.needs_drain

- name: Undo the others' own parts
  ansible.builtin.import_tasks: node.yml
  when: not __remove_survey.needs_drain
