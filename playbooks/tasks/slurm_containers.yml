---
- name: Add Apptainer
  ansible.builtin.include_role:
    name: gpufleet.core.apptainer
    apply: {tags: apptainer}
  when: gpufleet_apptainer | default(false) | bool and 'slurm_nodes' in group_names
  tags: always

- name: Add Enroot
  ansible.builtin.include_role:
    name: gpufleet.core.enroot
    apply: {tags: enroot}
  when: >-
    (gpufleet_enroot | default(false) | bool or gpufleet_pyxis | default(false) | bool)
    and 'slurm_nodes' in group_names
  tags: always

- name: Add Pyxis
  ansible.builtin.include_role:
    name: gpufleet.core.pyxis
    apply: {tags: pyxis}
  when: gpufleet_pyxis | default(false) | bool
  tags: always

# Without Pyxis, a waiting job that asks for a container would start on the bare host.
- name: Only now put a new node into service
  ansible.builtin.include_role:
    name: gpufleet.core.slurm_gpu
    tasks_from: admit
    rolespec_validate: false
    apply: {tags: slurm_gpu}
  when: >-
    gpufleet_pyxis | default(false) | bool
    and __slurm_gpu_planned.plan.nodes[inventory_hostname].is_joining | default(false)
  tags: slurm_gpu

- name: Prune Pyxis
  ansible.builtin.include_role:
    name: gpufleet.core.pyxis
    tasks_from: prune
    rolespec_validate: false  # its steps check what they read
    apply: {tags: pyxis}
  when: gpufleet_prune | default(false) | bool and not gpufleet_pyxis | default(false) | bool
  tags: always

- name: Prune Enroot
  ansible.builtin.include_role:
    name: gpufleet.core.enroot
    tasks_from: prune
    rolespec_validate: false
    apply: {tags: enroot}
  when: >-
    gpufleet_prune | default(false) | bool and 'slurm_nodes' in group_names
    and not (gpufleet_enroot | default(false) | bool or gpufleet_pyxis | default(false) | bool)
  tags: always
