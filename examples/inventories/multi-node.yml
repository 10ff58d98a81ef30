---
# A Slurm cluster for jobs that span nodes. See docs/guides/multi-node.md.
all:
  vars:
    ansible_user: admin  # with sudo
    gpufleet_fabric: true  # the RDMA stack, GPUDirect and locked memory
    gpu_fabric_nccl_conf: true  # name the rails for NCCL
    slurm_gpu_topology: discover  # from the InfiniBand cabling
    gpufleet_pyxis: true  # srun --container-image, with Enroot
    enroot_checksums:  # of the files on Enroot's release page
      enroot_4.1.2-1_amd64.deb: THE 64 DIGITS
      enroot+caps_4.1.2-1_amd64.deb: THE 64 DIGITS
slurm_controllers:
  hosts:
    head:
slurm_nodes:
  hosts:
    gpu[01:02]:
  vars:
    gpufleet_expected_gpus: 8
    gpufleet_expected_rails: 8
