---
# `make docs` writes this from BrightSettings.
argument_specs:
  main:
    short_description: Add DGX nodes to a Bright or Base Command Manager cluster
    description:
      - It runs on the active head node. The image is built with the other roles' variables, such as gpufleet_image_gpu.
    author: The gpufleet project
    options:
      bright_image:
        description: The software image's name.
        type: str
        default: dgx-image
      bright_image_root:
        description: The image's directory on the head node. Empty means /cm/images/NAME.
        type: str
        default: ''
      bright_image_tarball:
        description: A tarball on the head node, which is unpacked where that directory is missing or empty.
        type: str
        default: ''
      bright_ssh_keys_from:
        description: The image whose /root/.ssh lets the head node log in. Empty for none.
        type: str
        default: /cm/images/default-image
      bright_kernel_modules:
        description: Modules for the image's ramdisk, besides those of the image that the nodes boot now.
        type: list
        elements: str
        default: []
      bright_kernel_parameters:
        description: Words to add to the image's kernel parameters.
        type: str
        default: ''
      bright_category:
        description: The nodes' category.
        type: str
        default: dgx
      bright_base_category:
        description: The category that bright_category is cloned from. Left at V(default), it is the nodes' own
          if they share one.
        type: str
        default: default
      bright_allow_loss:
        description: Move nodes even if their present category has roles, exclude lists or settings that the new
          one lacks.
        type: bool
        default: false
      bright_nodes:
        description: Host lists, such as dgx[01-08]. These alone are assigned, and so reimaged at their next boot.
        type: list
        elements: str
        default: []
      bright_network:
        description: Where nodes that Bright does not know yet get their addresses.
        type: str
        default: internalnet
      bright_macs:
        description: The MAC address of each node in bright_nodes, by its name.
        type: dict
        default: {}
      bright_bmc_address:
        description: Each node's BMC, with %s for the node's name, as in %s-bmc. With no address, its boot order
          is left alone.
        type: str
        default: ''
      bright_bmcs:
        description: BMC addresses by node, for those that follow no pattern.
        type: dict
        default: {}
      bright_bmc_user:
        description: The BMCs' user.
        type: str
        default: ''
      bright_bmc_password:
        description: The password of bright_bmc_user.
        type: str
        default: ''
        no_log: true
      bright_bmc_verify_tls:
        description: Whether their certificates must be valid.
        type: bool
        default: true
      bright_bmc_ca_file:
        description: A file on the head node with the certificates to trust, in place of the system's.
        type: str
        default: ''
      bright_bmc_reset:
        description: Reset the nodes that this run assigns, whatever runs on them.
        type: bool
        default: false
      bright_slurm:
        description: Give Slurm the GPUs.
        type: bool
        default: true
      bright_slurm_instance:
        description: Slurm's name in Bright 9 and later.
        type: str
        default: slurm
      bright_slurm_overlay:
        description: There, the overlay that is cloned for nodes that no overlay serves yet.
        type: str
        default: slurm-client
      bright_slurm_queue:
        description: The queue that the nodes join. Nodes that have another do not join V(defq).
        type: str
        default: defq
      bright_slurm_oversubscribe:
        description: The oversubscription of bright_slurm_queue. Empty leaves it.
        type: str
        default: YES:8
      bright_slurm_gpus:
        description: The GPUs of each node.
        type: int
        default: 8
      bright_slurm_autodetect:
        description: How Slurm finds the GPUs. none lists one resource for each device file.
        type: str
        default: none
        choices:
          - none
          - bcm
          - nvml
      bright_slurm_accounting:
        description: Have Slurm gather jobs' use and account for GPUs. It needs slurmdbd, and restarts slurmctld.
        type: bool
        default: false
      bright_slurm_settings:
        description: More for slurm.conf, after Bright's section.
        type: dict
        default: {}
      bright_singularity:
        description: Install cm-apptainer, or on 8.2 cm-singularity, on the head node and in the image.
        type: bool
        default: true
      bright_kubernetes:
        description: Prepare for Kubernetes, with no swap, and nvidia as the default runtime.
        type: bool
        default: false
      bright_kubernetes_config:
        description: A file that cm-kubernetes-setup has saved on the head node. With it the tool runs, and reboots
          the nodes.
        type: str
        default: ''
      bright_kubernetes_users:
        description: Roles by user, such as cluster-admin.
        type: dict
        default: {}
      bright_thin_pool_disk:
        description: A second disk, such as /dev/sdb, for a thin pool at /var/lib/docker.
        type: str
        default: ''
      bright_disk_setup_file:
        description: A layout on the head node, in place of the category's.
        type: str
        default: ''
      bright_repartition:
        description: Allow a new disk layout, which erases the nodes' disks at their next boot.
        type: bool
        default: false
      bright_registry:
        description: own runs the role image_registry on the head node. bright sets Bright's own up, and pushes
          image_registry_images to it.
        type: str
        default: none
        choices:
          - none
          - own
          - bright
      bright_registry_config:
        description: A file that the registry's wizard has saved on the head node.
        type: str
        default: ''
      bright_registry_address:
        description: Where Bright's own registry serves, if not at V(HEAD.cm.cluster:5000).
        type: str
        default: ''
      bright_imageupdate:
        description: What to do for the named nodes that are up.
        type: str
        default: dry
        choices:
          - none
          - dry
          - write
