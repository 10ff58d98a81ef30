---
- name: Work out the cluster's variables from those of all its hosts  # noqa: run-once[task]
  gpufleet.core._slurm_variables:
    defaults: "{{ lookup('ansible.builtin.file', role_path ~ '/defaults/main.yml') | from_yaml }}"
    controller: "{{ __slurm_gpu_controller }}"
    members: "{{ __slurm_gpu_members if __slurm_gpu_controller else [] }}"
    nodes: "{{ groups.slurm_nodes | default([]) }}"
    others: "{{ ansible_play_batch }}"
  run_once: true
  register: __slurm_gpu_agreed
  when: not __any_host.is_image

- name: Ask the controller for its release  # noqa: run-once[task]
  gpufleet.core._slurm:
    step: release
    host:
      name: "{{ __slurm_gpu_controller }}"
      is_controller: true
      is_in_play: "{{ __slurm_gpu_controller in ansible_play_batch }}"
    source:
      packages: "{{ hostvars[__slurm_gpu_controller].slurm_gpu_packages | default(slurm_gpu_packages) }}"
      repo_url: "{{ hostvars[__slurm_gpu_controller].slurm_gpu_repo_url | default(slurm_gpu_repo_url) }}"
      key_url: "{{ hostvars[__slurm_gpu_controller].slurm_gpu_key_url | default(slurm_gpu_key_url) }}"
      key_fingerprint: >-
        {{ hostvars[__slurm_gpu_controller].slurm_gpu_key_fingerprint | default(slurm_gpu_key_fingerprint) | string }}
    platform: "{{ __platform_settings }}"
  vars:
    ansible_python_interpreter: "{{ __slurm_gpu_controllers_python }}"
  delegate_to: "{{ __slurm_gpu_controller or inventory_hostname }}"
  run_once: true
  register: __slurm_gpu_release
  when: not (__any_host.is_image or __platform_settings.list_needs | bool)

- name: Report  # noqa: run-once[task]
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __slurm_gpu_release }}"
  run_once: true

- name: Install Slurm where it is missing, and describe the host
  gpufleet.core._slurm:
    step: prepare
    cluster: "{{ __slurm_gpu_cluster }}"
    host: "{{ __slurm_gpu_host }}"
    source: "{{ __slurm_gpu_source }}"
    boot: "{{ __slurm_gpu_boot if __any_host.is_image else omit }}"
    controller_version: "{{ __slurm_gpu_release.version | default(omit, true) }}"
    spank_source: "{{ lookup('ansible.builtin.file', 'gpu_mode.c') }}"
    platform: "{{ __platform_settings }}"
  vars:
    ansible_python_interpreter: "{{ __any_host.python }}"
  register: __slurm_gpu_result
  when: __any_host.skip == '' and not __slurm_gpu_release.is_unreachable | default(false)

- name: Report
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __slurm_gpu_result }}"

- name: Configure the cluster
  ansible.builtin.include_tasks: cluster.yml
  when: __slurm_gpu_result.host is defined
