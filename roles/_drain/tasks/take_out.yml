---
- name: Let no more work in
  ansible.builtin.import_tasks: drain.yml

- name: Wait for its pods to end
  gpufleet.core._step:
    name: drain.wait_for_pods
    for_reboot: "{{ __drain_for_reboot | default(false) }}"
  delegate_to: "{{ __drain_drained.kubectl_host | default(inventory_hostname, true) }}"
  when: __drain_drained.kubectl_host != ''

- name: Wait for its jobs and containers to end
  gpufleet.core._step:
    name: drain.wait
    for_reboot: "{{ __drain_for_reboot | default(false) }}"
