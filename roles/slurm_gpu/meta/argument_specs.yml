---
argument_specs:
  main:
    short_description: Give Slurm the nodes' GPUs, in a new cluster or in the site's
    description:
      - Sets up a new cluster, or adds to the site's only what GPUs need. Changes that could end jobs wait for an empty queue.
    options:
      slurm_gpu_settings:
        description: Settings for slurm.conf, merged as slurm_config merges them. Unsafe ones wait for an empty queue.
        type: dict
        default: {}
      slurm_gpu_cgroup_settings:
        description: As slurm_gpu_settings, for cgroup.conf.
        type: dict
        default: {}
      slurm_gpu_partition:
        description: The partition that new nodes join. Empty means the default one, and gpu in a new cluster.
        type: str
        default: ""
      slurm_gpu_oversubscribe:
        description: The OverSubscribe of slurm_gpu_partition, such as YES:8. Empty leaves it.
        type: str
        default: ""
      slurm_gpu_shards:
        description: Shards for each GPU, which let jobs share it.
        type: int
        default: 0
      slurm_gpu_mps:
        description: MPS shares for each GPU, usually 100.
        type: int
        default: 0
      slurm_gpu_configless:
        description: Whether to have nodes that are added fetch their files from the controller.
        type: bool
        default: false
      slurm_gpu_compute_modes:
        description: The compute modes that a job may ask for. Empty adds no prolog.
        type: list
        elements: str
        default: [default, exclusive]
        choices: [default, exclusive, prohibited]
      slurm_gpu_spank:
        description: Whether to build the plugin for --gpu-mode and CUDA_SET_COMPUTE_MODE on each host.
        type: bool
        default: false
      slurm_gpu_allow_unsafe_changes:
        description: Whether to make the changes that are unsafe under jobs, when the queue is empty.
        type: bool
        default: false
      slurm_gpu_overwrite_node_files:
        description: Whether to replace, with a backup, a host's files that differ from the controller's.
        type: bool
        default: false
      slurm_gpu_config_path:
        description: slurm.conf. Empty takes the one that the daemon's unit reads.
        type: str
        default: ""
      slurm_gpu_autodetect:
        description: >-
          For each node: how Slurm finds its GPUs. off lists them in gres.conf. auto takes nvml where Slurm has that
          plugin.
        type: str
        default: auto
        choices: [auto, nvml, nvidia, "off"]
      slurm_gpu_gpus:
        description: >-
          For each node or image: its GPUs, as slurm_gres takes them, in place of those that are discovered.
        type: raw
        default: discover
      slurm_gpu_node_settings:
        description: >-
          For each node: keys for its record in slurm.conf.
        type: dict
        default: {}
      slurm_gpu_address:
        description: >-
          For each host that is new to slurm.conf: its address there.
          Empty takes ansible_host if its name does not resolve.
        type: str
        default: ""
