---
__remove_controller: "{{ groups.slurm_controllers | default([]) | first | default('') }}"
__remove_members: "{{ groups.slurm_controllers | default([]) | union(groups.slurm_nodes | default([])) }}"
__remove_restores_slurm: "{{ inventory_hostname in __remove_members and __remove_slurm.texts | default(0, true) is mapping }}"
