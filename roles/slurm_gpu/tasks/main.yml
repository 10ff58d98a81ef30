---
- name: Describe the host
  gpufleet.core._step:
    name: slurm.describe
  register: __slurm_gpu_described

- name: Plan the cluster's files  # noqa: run-once[task]
  gpufleet.core._step:
    name: slurm_cluster.plan
  delegate_to: "{{ __slurm_gpu_controller }}"
  run_once: true
  register: __slurm_gpu_planned
  when: not __slurm_gpu_described.is_image

- name: Do what is left
  ansible.builtin.include_tasks: rest.yml
  when: not __slurm_gpu_planned.is_done | default(false)
