---
- name: Serve the registry, and mirror the images
  gpufleet.core._step:
    name: registry.serve
    server: "{{ __image_registry_host }}"
  register: __image_registry_served

- name: Report
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __image_registry_served }}"

- name: Ask a registry that is outside the play  # noqa: run-once[task]
  gpufleet.core._step:
    name: registry.describe
  delegate_to: "{{ __image_registry_host or inventory_hostname }}"
  run_once: true
  register: __image_registry_described
  when: image_registry_certificate == '' and __image_registry_host not in ansible_play_batch

- name: Report  # noqa: run-once[task]
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __image_registry_described }}"
  run_once: true

- name: Trust the registry
  gpufleet.core._step:
    name: registry.trust
    server: "{{ __image_registry_host }}"
    described: "{{ __image_registry_described }}"
  register: __image_registry_result

- name: Report
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __image_registry_result }}"
