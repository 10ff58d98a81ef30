---
- name: Check Docker's networks before any change
  ansible.builtin.import_role:
    name: gpufleet.core.gpu_runtime
    tasks_from: networks

- name: Check Slurm's settings too
  ansible.builtin.import_role:
    name: gpufleet.core.slurm_gpu
    tasks_from: check_image
  when: gpufleet_image_slurm | bool

- name: Install the driver
  ansible.builtin.import_role:
    name: gpufleet.core.nvidia_driver

- name: Install the toolkit
  ansible.builtin.import_role:
    name: gpufleet.core.nvidia_container_toolkit

- name: Configure the engines
  ansible.builtin.import_role:
    name: gpufleet.core.gpu_runtime

- name: Add what a DGX node needs
  ansible.builtin.import_role:
    name: gpufleet.core.dgx_image
  when:
    - gpufleet_image_gpu | lower is match('dgx') if gpufleet_image_dgx == 'auto' else gpufleet_image_dgx | bool
    - nvidia_driver_package_state != 'absent'

- name: Add Slurm's node daemon
  ansible.builtin.import_role:
    name: gpufleet.core.slurm_gpu
  when: gpufleet_image_slurm | bool

- name: Add Apptainer
  ansible.builtin.import_role:
    name: gpufleet.core.apptainer
  when: gpufleet_apptainer | bool

- name: Trust the cluster's registry
  ansible.builtin.include_role:
    name: gpufleet.core.image_registry
  vars:
    ansible_python_interpreter: "{{ __platform.python }}"
  when: image_registry_certificate | default('') != '' and __platform.skip == '' and not __platform_settings.list_needs | bool

- name: Have each boot set the GPUs
  ansible.builtin.import_role:
    name: gpufleet.core.gpu_config
  when: __gpu_config_is_due

- name: Add the boot gate and the health check
  ansible.builtin.import_role:
    name: gpufleet.core.gpu_health
  when: gpufleet_health | bool and nvidia_driver_package_state != 'absent'

- name: Prepare the first boot, and write the manifest
  gpufleet.core._image_finish:
    cdi: "{{ nvidia_container_toolkit_cdi }}"
    has_driver: "{{ nvidia_driver_package_state != 'absent' }}"
    has_tool: "{{ gpufleet_health | bool or gpufleet_image_slurm | bool }}"
    keeps_munge_key: "{{ gpufleet_image_slurm | bool and slurm_gpu_munge_key_in_image != '' }}"
    has_changed: "{{ __image_results | select('changed') | list != [] }}"
    platform: "{{ __platform_settings }}"
  vars:
    ansible_python_interpreter: "{{ __platform.python }}"
    __image_results:
      - "{{ __nvidia_driver_result }}"
      - "{{ __nvidia_container_toolkit_result }}"
      - "{{ __gpu_runtime_result }}"
      - "{{ __dgx_image_result }}"
      - "{{ __slurm_gpu_result }}"
      - "{{ __apptainer_result }}"
      - "{{ __gpu_health_result }}"
  register: __image_result
  when: __platform.skip == '' and not __platform_settings.list_needs | bool

- name: Report
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __image_result }}"
