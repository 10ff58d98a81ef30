---
- name: Give Kubernetes the GPUs
  ansible.builtin.import_playbook: _kubernetes.yml
  vars:
    __gpufleet_playbook: kubernetes

- name: End
  hosts: "{{ 'kubernetes_nodes' if 'kubernetes_nodes' in groups else '!all' }}"
  gather_facts: false
  tasks:
    - name: Sum up  # noqa: run-once[task]
      gpufleet.core._step:
        name: summary.close
      run_once: true
      tags: always
