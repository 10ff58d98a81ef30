---
- name: Resume the node wherever we drained it
  gpufleet.core._step:
    name: drain.resume
    purpose: "{{ __drain_purpose }}"
    ran_slurmd: "{{ __drain_ran_slurmd | default(false) }}"
  register: __drain_resumed

- name: Report
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __drain_resumed }}"

- name: Uncordon it, if we cordoned it
  gpufleet.core._step:
    name: drain.uncordon
    purpose: "{{ __drain_purpose }}"
  delegate_to: "{{ __drain_resumed.kubectl_host | default(inventory_hostname, true) }}"
  when: __drain_resumed.kubectl_host != ''
