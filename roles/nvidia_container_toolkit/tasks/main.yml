---
- name: Install and configure the toolkit
  gpufleet.core._step:
    name: node.role
    role: nvidia_container_toolkit
  register: __nvidia_container_toolkit_result

- name: Report
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __nvidia_container_toolkit_result }}"

- name: Agree on the version
  ansible.builtin.include_tasks: agree.yml
  when: __nvidia_container_toolkit_result.must_agree | default(false)
