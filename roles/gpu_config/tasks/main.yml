---
- name: Set the GPUs, and have each boot do so
  gpufleet.core._gpu_config:
    step: ensure
    settings: "{{ gpu_config_settings }}"
    layout: "{{ gpu_config_mig }}"
    config_file: "{{ gpu_config_mig_file }}"
    config_name: "{{ gpu_config_mig_name }}"
    has_controller: >-
      {{ 'slurm_controllers' in groups and 'slurm_nodes' in group_names and __gpu_config_without_slurm is not defined }}
    changes_coming: "{{ ansible_check_mode and __nvidia_driver_result.changed | default(false) }}"
    platform: "{{ __platform_settings }}"
  vars:
    ansible_python_interpreter: "{{ __platform.python }}"
  register: __gpu_config_result
  when: __platform.skip == '' and not __platform_settings.list_needs | bool

- name: Report
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __gpu_config_result }}"
