---
- name: Resume the node in Slurm, if we drained it
  gpufleet.core._service:
    step: resume
    purpose: "{{ __service_purpose }}"
    ran_slurmd: "{{ __service_ran_slurmd | default(false) }}"
  vars:
    ansible_python_interpreter: "{{ __platform.python }}"
  register: __service_resumed

- name: Report
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __service_resumed }}"

- name: Uncordon it, if we cordoned it
  ansible.builtin.import_tasks: in_kubernetes.yml
  vars:
    __service_step: uncordon
