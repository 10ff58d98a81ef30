---
# The controller comes first, since the others may share its file, or be sent it.
- name: Take Pyxis off Slurm's controller
  gpufleet.core._step:
    name: pyxis.prune
  register: __pyxis_pruned_first
  when: inventory_hostname in groups.slurm_controllers | default([])

- name: Take Pyxis off the other hosts
  gpufleet.core._step:
    name: pyxis.prune
  register: __pyxis_pruned
  when: inventory_hostname not in groups.slurm_controllers | default([])
