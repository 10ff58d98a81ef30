---
- name: "On each host: {{ __slurm_gpu_step }}"
  gpufleet.core._slurm:
    step: "{{ __slurm_gpu_step }}"
    host: "{{ __slurm_gpu_host }}"
    found: "{{ __slurm_gpu_checked.found }}"
    key: "{{ __slurm_gpu_key.content | default(omit) if __slurm_gpu_step == 'write' else omit }}"
  vars:
    ansible_python_interpreter: "{{ __any_host.python }}"
  register: __slurm_gpu_done

- name: Report
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __slurm_gpu_done }}"

- name: "On the hosts outside the play: {{ __slurm_gpu_step }}"  # noqa: run-once[task]
  gpufleet.core._slurm:
    step: "{{ __slurm_gpu_step }}"
    outside: "{{ __slurm_gpu_outside.reached | list }}"
    earlier: "{{ __slurm_gpu_outside.reached }}"
    agreed: "{{ __slurm_gpu_agreed }}"
    controller: "{{ __slurm_gpu_controller }}"
  run_once: true
  register: __slurm_gpu_others
  when: __slurm_gpu_outside.reached != {}

- name: Report  # noqa: run-once[task]
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __slurm_gpu_others }}"
  run_once: true
