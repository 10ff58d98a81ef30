---
- name: Drain the node in its schedulers
  gpufleet.core._step:
    name: drain.drain
    purpose: "{{ __drain_purpose }}"
    reason: "{{ __drain_reason }}"
  register: __drain_drained

- name: Cordon it in Kubernetes
  gpufleet.core._step:
    name: drain.cordon
    purpose: "{{ __drain_purpose }}"
  delegate_to: "{{ __drain_drained.kubectl_host | default(inventory_hostname, true) }}"
  when: __drain_drained.kubectl_host != ''
