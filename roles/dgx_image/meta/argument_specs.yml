---
# `make docs` writes this from DgxImageSettings.
argument_specs:
  main:
    short_description: Add to an image what a DGX node needs in a cluster
    description:
      - Adds time, NFS, network, Slurm client and build packages in one transaction, and on request CUDA and root's
        SSH files.
    author: The gpufleet project
    options:
      dgx_image_skip:
        description: The needs to leave out.
        type: list
        elements: str
        default: []
        choices:
          - time_sync
          - nfs_server
          - network
          - slurm_client
          - munge
          - libssh2
          - build_tools
          - pip
          - lvm
      dgx_image_extra_packages:
        description: Further packages to install in the image, by name.
        type: list
        elements: str
        default: []
      dgx_image_cuda:
        description: What to install of CUDA.
        type: str
        default: none
        choices:
          - none
          - cublas
          - toolkit
      dgx_image_cuda_version:
        description: A CUDA version such as 12.8, in quotes. Empty takes the newest that the driver runs in full.
        type: str
        default: ''
      dgx_image_ssh_keys_from:
        description: The root directory of a reference image on the build host, whose /root/.ssh is copied.
        type: str
        default: ''
