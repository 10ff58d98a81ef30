---
- name: Install and configure Apptainer
  gpufleet.core._step:
    name: apptainer.install
  register: __apptainer_result

- name: Report
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __apptainer_result }}"

# One host after another, so that on a shared file system only the first pulls.
- name: Pull the images that are missing
  gpufleet.core._step:
    name: apptainer.pull
  throttle: 1
  register: __apptainer_pulled
  when: __apptainer_result.lacks_images | default(false)

- name: Report
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __apptainer_pulled }}"
