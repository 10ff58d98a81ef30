---
- name: Look at the cluster  # noqa: run-once[task]
  gpufleet.core._step:
    name: kubernetes.survey
  delegate_to: "{{ __kubernetes_gpu_control }}"
  run_once: true
  register: __kubernetes_gpu_survey

- name: Report  # noqa: run-once[task]
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __kubernetes_gpu_survey }}"
  run_once: true

- name: Set up the node's runtime and swap
  gpufleet.core._step:
    name: kubernetes.prepare
    surveyed: "{{ __kubernetes_gpu_survey }}"
  register: __kubernetes_gpu_prepared

- name: Report
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __kubernetes_gpu_prepared }}"

- name: Deploy the device plugin, and see that the GPUs are allocatable  # noqa: run-once[task]
  gpufleet.core._step:
    name: kubernetes.deploy
    surveyed: "{{ __kubernetes_gpu_survey }}"
  delegate_to: "{{ __kubernetes_gpu_control }}"
  run_once: true
  register: __kubernetes_gpu_deployed

- name: Report  # noqa: run-once[task]
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __kubernetes_gpu_deployed }}"
  run_once: true

- name: Keep GPUs from pods that ask for none
  gpufleet.core._step:
    name: kubernetes.isolate
  register: __kubernetes_gpu_isolated
  when:
    - __kubernetes_gpu_prepared.member.needs_isolation | default(false)
    - __kubernetes_gpu_prepared.member.name not in __kubernetes_gpu_deployed.held

- name: Report
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __kubernetes_gpu_isolated }}"
