---
# The later roles are included, and not imported: loading one takes time even where its play has no hosts.
- name: Turn nodes into GPU container hosts
  ansible.builtin.import_playbook: _provision.yml
  vars:
    __gpufleet_playbook: site

- name: Serve and trust the cluster's registry
  hosts: "{{ ('all:!gpufleet_images' if 'gpufleet_images' in groups else 'all') if groups.get('image_registries') else '!all' }}"
  become: true
  gather_facts: false
  tags: image_registry
  tasks:
    - name: Leave out a node that an upgrade or a removal has
      ansible.builtin.meta: end_host
      when: __node.is_taken

    - name: Set the registry up
      ansible.builtin.include_role:
        name: gpufleet.core.image_registry

- name: Give Kubernetes the GPUs
  ansible.builtin.import_playbook: _kubernetes.yml

- name: Give Slurm the GPUs
  hosts: "{{ ['slurm_controllers', 'slurm_nodes'] | select('in', groups) | list or '!all' }}"
  become: true
  gather_facts: false
  tasks:
    - name: Leave out a node that an upgrade or a removal has, and all if that is Slurm's controller
      ansible.builtin.meta: end_host
      when: >-
        __node.is_taken | default(false)
        or hostvars[groups.slurm_controllers | default([]) | first | default(inventory_hostname)].__node.is_taken | default(false)
      tags: always

    - name: Set Slurm up
      ansible.builtin.include_role:
        name: gpufleet.core.slurm_gpu
        rolespec_validate: false  # its steps check what they read
        apply: {tags: slurm_gpu}
      vars:
        __slurm_gpu_admits: "{{ not gpufleet_pyxis | default(false) | bool }}"
      when: "'slurm_controllers' in groups"
      tags: always

    # In one file, since even a task that is skipped costs a process for each host.
    - name: Add or prune Apptainer, Enroot and Pyxis
      ansible.builtin.include_tasks: tasks/slurm_containers.yml
      when: >-
        gpufleet_apptainer | default(false) | bool or gpufleet_enroot | default(false) | bool
        or gpufleet_pyxis | default(false) | bool or gpufleet_prune | default(false) | bool
      tags: always

    - name: Finish a change of MIG layout
      ansible.builtin.include_role:
        name: gpufleet.core._node
        tasks_from: follow_slurm
        apply: {tags: slurm_gpu}
      when: __node.awaits_slurm | default(false) and 'slurm_controllers' in groups
      tags: slurm_gpu

- name: See that the GPUs are usable
  ansible.builtin.import_playbook: _verify.yml
