---
- name: Resume the node, now that Slurm has its new GPUs
  gpufleet.core._step:
    name: node.follow_slurm
