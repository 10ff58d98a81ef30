---
- name: Put each host's files back
  ansible.builtin.import_tasks: on_members.yml
  vars:
    __slurm_gpu_work: restore

- name: Have Slurm's controller take them  # noqa: run-once[task]
  gpufleet.core._step:
    name: slurm_cluster.on_controller
    work: recover
  delegate_to: "{{ __slurm_gpu_controller }}"
  run_once: true
  register: __slurm_gpu_done

- name: Report  # noqa: run-once[task]
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __slurm_gpu_done }}"
  run_once: true

- name: Bring back the daemons that have stopped
  ansible.builtin.import_tasks: on_members.yml
  vars:
    __slurm_gpu_work: revive

- name: Fail  # noqa: run-once[task]
  gpufleet.core._step:
    name: summary.fail
    msg: >-
      The earlier files were restored, since one of Slurm's daemons rejects the new ones.
      {{ __slurm_gpu_gathered.rejections[:3] | join(' ') }}
  run_once: true
