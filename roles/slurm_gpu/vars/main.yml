---
# It may be outside --limit. Where the inventory has none, the first step that goes there says so.
__slurm_gpu_controller: "{{ groups.slurm_controllers | default([]) | first | default(inventory_hostname) }}"
