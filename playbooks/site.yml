---
- name: Turn nodes into GPU container hosts
  ansible.builtin.import_playbook: _provision.yml

- name: Serve and trust the cluster's registry
  hosts: "{{ ('all:!gpufleet_images' if 'gpufleet_images' in groups else 'all') if groups.get('image_registries') else '!all' }}"
  become: true
  gather_facts: false
  pre_tasks:
    - name: Leave out a node that an upgrade or a removal has
      ansible.builtin.meta: end_host
      when: __platform.is_taken is defined
  roles:
    - gpufleet.core.image_registry

- name: Give Kubernetes the GPUs
  ansible.builtin.import_playbook: kubernetes.yml

- name: Give Slurm the GPUs
  hosts: "{{ ['slurm_controllers', 'slurm_nodes'] | select('in', groups) | list or '!all' }}"
  become: true
  gather_facts: false
  pre_tasks:
    - name: Leave out a node that an upgrade or a removal has, and all if that is the controller
      ansible.builtin.meta: end_host
      when: >-
        __platform.is_taken is defined
        or hostvars[groups.slurm_controllers | default([]) | first | default(inventory_hostname)].__platform.is_taken is defined
  roles:
    - role: gpufleet.core.slurm_gpu
      when: "'slurm_controllers' in groups"
    - role: gpufleet.core.apptainer
      when: gpufleet_apptainer | bool and 'slurm_nodes' in group_names
  tasks:
    - name: Finish a change of MIG layout
      ansible.builtin.include_role:
        name: gpufleet.core.gpu_config
        tasks_from: follow
      when: __gpu_config_result.awaits_slurm | default(false) and 'slurm_controllers' in groups

- name: See that the GPUs are usable
  ansible.builtin.import_playbook: _verify.yml
