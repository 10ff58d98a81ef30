---
- name: Put each host's files back
  ansible.builtin.import_tasks: on_members.yml
  vars:
    __slurm_gpu_step: restore

- name: Have the controller take them
  ansible.builtin.import_tasks: on_controller.yml
  vars:
    __slurm_gpu_step: recover

- name: Bring back the daemons that have stopped
  ansible.builtin.import_tasks: on_members.yml
  vars:
    __slurm_gpu_step: revive

- name: Fail  # noqa: run-once[task]
  ansible.builtin.fail:
    msg: "The earlier files were restored, since a daemon does not take the new ones. {{ __slurm_gpu_rejections[:3] | join(' ') }}"
  run_once: true
