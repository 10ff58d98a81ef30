---
- name: Install Slurm in the image
  gpufleet.core._step:
    name: slurm.install_in_image
  register: __slurm_gpu_done

- name: Report
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __slurm_gpu_done }}"
