---
- name: Check the new node, and resume it
  gpufleet.core._slurm:
    step: admit
    plan: "{{ __slurm_gpu_plan }}"
    host: "{{ __slurm_gpu_host }}"
    doctor:
      gpus: "{{ gpufleet_expected_gpus }}"
      ignore: "{{ __doctor_ignore }}"
      timeout: "{{ gpufleet_doctor_timeout }}"
  vars:
    ansible_python_interpreter: "{{ __any_host.python }}"
  register: __slurm_gpu_admitted

- name: Report
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __slurm_gpu_admitted }}"
