---
- name: Look at its work
  gpufleet.core._step:
    name: turn.look
  register: __gpu_upgrade_looked

- name: Look for its pods
  gpufleet.core._step:
    name: turn.look_for_pods
  delegate_to: "{{ __gpu_upgrade_looked.kubectl_host | default(inventory_hostname, true) }}"
  when: __gpu_upgrade_looked.kubectl_host != ''
