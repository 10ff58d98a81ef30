---
- name: Rehearse the removal, before any node is drained
  gpufleet.core._step:
    name: remove.survey
  register: __remove_survey

- name: Work out Slurm's files, as a trial
  ansible.builtin.import_tasks: plan_slurm.yml
  vars:
    __remove_is_drained: false

- name: See that they can be written, and lock the node
  gpufleet.core._step:
    name: remove.lock
    plan: "{{ __remove_slurm }}"

- name: Take it out of service
  when: __remove_survey.has_record
  block:
    - name: Drain it, and wait for its work to end
      ansible.builtin.import_role:
        name: gpufleet.core._drain
        tasks_from: take_out
      vars:
        __drain_reason: gpufleet is being removed

    - name: Rehearse it again, with what still runs
      gpufleet.core._step:
        name: remove.survey
        is_drained: true
      when: not ansible_check_mode
  rescue:
    - name: Leave it as it was
      ansible.builtin.include_tasks: give_up.yml
      vars:
        __remove_failure: "{{ ansible_failed_result.msg }}"

- name: Give Slurm its files back
  ansible.builtin.import_tasks: slurm.yml

- name: Undo the rest
  ansible.builtin.import_tasks: node.yml
