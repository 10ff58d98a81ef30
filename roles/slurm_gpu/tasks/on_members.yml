---
- name: "On each host: {{ __slurm_gpu_work }}"
  gpufleet.core._step:
    name: slurm_cluster.on_member
    work: "{{ __slurm_gpu_work }}"
  register: __slurm_gpu_done

- name: Report
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __slurm_gpu_done }}"

- name: "On the hosts outside the play: {{ __slurm_gpu_work }}"  # noqa: run-once[task]
  gpufleet.core._step:
    name: slurm_cluster.on_members_outside
    work: "{{ __slurm_gpu_work }}"
  run_once: true
  register: __slurm_gpu_done_outside

- name: Report  # noqa: run-once[task]
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __slurm_gpu_done_outside }}"
  run_once: true
