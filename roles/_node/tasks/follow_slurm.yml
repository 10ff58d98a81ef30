---
- name: Resume the node, now that Slurm has its new GPUs
  gpufleet.core._step:
    name: node.follow_slurm
  register: __node_followed

- name: Report
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __node_followed }}"
