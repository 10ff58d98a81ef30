---
- name: Check the new node, and resume it
  gpufleet.core._step:
    name: slurm_cluster.admit
  register: __slurm_gpu_done

- name: Report
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __slurm_gpu_done }}"
