---
- name: Add the cluster's packages and keys
  gpufleet.core._step:
    name: dgx_image.ensure
  register: __dgx_image_result

- name: Report
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __dgx_image_result }}"
