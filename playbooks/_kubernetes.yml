---
- name: Give Kubernetes the GPUs
  hosts: "{{ 'kubernetes_nodes' if 'kubernetes_nodes' in groups else '!all' }}"
  become: true
  gather_facts: false
  tags: kubernetes_gpu
  tasks:
    - name: Set Kubernetes up
      ansible.builtin.include_role:
        name: gpufleet.core.kubernetes_gpu
      when: gpufleet_kubernetes | default(true) | bool
