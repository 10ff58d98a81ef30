---
- name: Give Kubernetes the GPUs
  hosts: "{{ 'kubernetes_nodes' if 'kubernetes_nodes' in groups else '!all' }}"
  become: true
  gather_facts: false
  roles:
    - role: gpufleet.core.kubernetes_gpu
      when: gpufleet_kubernetes | bool
      tags: kubernetes_gpu
