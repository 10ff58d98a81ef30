---
- name: Ask Slurm's controller for its release  # noqa: run-once[task]
  gpufleet.core._step:
    name: slurm_cluster.ask_release
  delegate_to: "{{ __slurm_gpu_controller }}"
  run_once: true
  register: __slurm_gpu_release

- name: Report  # noqa: run-once[task]
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __slurm_gpu_release }}"
  run_once: true

- name: Install Slurm where it is missing
  gpufleet.core._step:
    name: slurm_cluster.install
  register: __slurm_gpu_described

- name: Report
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __slurm_gpu_described }}"

- name: Survey the nodes for the topology
  ansible.builtin.include_tasks: survey.yml
  when: __slurm_gpu_planned.agreement.cluster.topology != 'keep' and __slurm_gpu_described.description is defined

- name: Plan the cluster's files  # noqa: run-once[task]
  gpufleet.core._step:
    name: slurm_cluster.plan
    has_installed: true
  delegate_to: "{{ __slurm_gpu_controller }}"
  run_once: true
  register: __slurm_gpu_planned
