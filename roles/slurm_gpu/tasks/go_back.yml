---
- name: Leave the files to the next run, since the controller may have taken them
  ansible.builtin.fail:
    msg: The connection to the controller was lost. Run again to finish the change.
  when: __slurm_gpu_done.unreachable | default(false)

- name: Note the cause
  ansible.builtin.set_fact:
    __slurm_gpu_failure: "{{ ansible_failed_result.msg | default('of an error.') }}"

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
    msg: "The earlier files were restored, because {{ __slurm_gpu_failure }}"
  run_once: true
