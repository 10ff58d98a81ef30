---
# The controller may be outside --limit.
- name: "On the controller: {{ __slurm_gpu_step }}"  # noqa: run-once[task]
  gpufleet.core._slurm:
    step: "{{ __slurm_gpu_step }}"
    inventory: "{{ ansible_play_batch }}"
    findings: "{{ __slurm_gpu_findings | default(omit) }}"
    controller_is_up: "{{ __slurm_gpu_applied.is_up | default(omit) }}"
  vars:
    ansible_python_interpreter: "{{ __slurm_gpu_controllers_python }}"
  delegate_to: "{{ __slurm_gpu_controller }}"
  run_once: true
  register: __slurm_gpu_done

- name: Report  # noqa: run-once[task]
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __slurm_gpu_done }}"
  run_once: true
