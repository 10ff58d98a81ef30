---
- name: Ask the cluster's hosts which nodes they are
  gpufleet.core._step:
    name: retire.look
  register: __slurm_gpu_hosts
  vars:
    __gpufleet_playbook: retire

- name: Drain the nodes, wait for their jobs, and plan Slurm's files
  gpufleet.core._step:
    name: retire.plan
  delegate_to: "{{ __slurm_gpu_controller }}"
  register: __slurm_gpu_planned

- name: Carry out the plan
  ansible.builtin.include_tasks: ../../slurm_gpu/tasks/change.yml
  when: __slurm_gpu_planned.plan.has_work

- name: Stop their slurmd
  gpufleet.core._step:
    name: retire.leave

- name: Delete the dynamic nodes, and see that all are gone
  gpufleet.core._step:
    name: retire.finish
  delegate_to: "{{ __slurm_gpu_controller }}"
  register: __retire_finished

- name: Sum up
  gpufleet.core._step:
    name: summary.close
  tags: always

- name: Fail if a job has outlasted the limit
  gpufleet.core._step:
    name: summary.fail
    msg: "{{ __retire_finished.outlasted }}"
  when: __retire_finished.outlasted is defined
