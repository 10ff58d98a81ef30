---
# A Slurm cluster, new or already running. See docs/guides/slurm.md.
all:
  vars:
    ansible_user: admin  # with sudo
slurm_controllers:
  hosts:
    head:
slurm_nodes:
  hosts:
    gpu[01:02]:
  vars:
    gpufleet_expected_gpus: 8  # in each node. A node with fewer fails the run, and is drained
    # gpufleet_apptainer: true  # for containers in jobs
