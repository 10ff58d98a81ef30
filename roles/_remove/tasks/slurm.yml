---
- name: Work out Slurm's files
  ansible.builtin.import_tasks: plan_slurm.yml
  vars:
    __remove_is_drained: true

- name: Report  # noqa: run-once[task]
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __remove_slurm }}"
  run_once: true

- name: Restore them
  gpufleet.core._step:
    name: remove.restore_slurm
    plan: "{{ __remove_slurm }}"
  register: __remove_restored

- name: Restart Slurm's controller
  gpufleet.core._step:
    name: remove.restart_slurm
    plan: "{{ __remove_slurm }}"
  register: __remove_restarted
  when: "'slurm_controllers' in group_names"

# A rejection is a result and no failure, since every host has to go back.
- name: Gather what has gone wrong  # noqa: run-once[task]
  gpufleet.core._step:
    name: remove.review_slurm
    plan: "{{ __remove_slurm }}"
    registered: [__remove_restored, __remove_restarted]
  run_once: true
  register: __remove_review

- name: Go back
  when: __remove_review.rejections != [] and __remove_survey.in_slurm
  block:
    - name: Put the files back as they were
      gpufleet.core._step:
        name: remove.put_slurm_back
        plan: "{{ __remove_slurm }}"

    - name: Leave the node as it was
      ansible.builtin.include_tasks: give_up.yml
      vars:
        __remove_failure: "Slurm has its files as they were. {{ __remove_review.rejections[:3] | join(' ') }}"
  always:
    - name: Unlock it, also where that has failed
      gpufleet.core._step:
        name: remove.unlock

- name: Restart its nodes
  gpufleet.core._step:
    name: remove.restart_slurm
    plan: "{{ __remove_slurm }}"
  when: "'slurm_controllers' not in group_names"
