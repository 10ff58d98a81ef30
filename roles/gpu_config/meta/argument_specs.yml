---
# `make docs` writes this from GpuConfigSettings.
argument_specs:
  main:
    short_description: Set GPUs and their MIG layout, now and at each boot
    description:
      - Sets power, clocks, ECC, compute mode and persistence, and partitions idle GPUs. A unit does so again at
        each boot.
    author: The gpufleet project
    options:
      gpu_config_settings:
        description: Entries with the options of the module gpu_settings. A later one outranks an earlier one.
        type: list
        elements: dict
        default: []
      gpu_config_mig:
        description: A layout, as the module gpu_mig takes it.
        type: list
        elements: dict
        default: []
      gpu_config_mig_file:
        description: A file of nvidia-mig-parted's on the Ansible controller, in place of gpu_config_mig.
        type: str
        default: ''
      gpu_config_mig_name:
        description: Which layout of gpu_config_mig_file.
        type: str
        default: ''
