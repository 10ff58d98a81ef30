---
# `make docs` writes this from SlurmSettings.
argument_specs:
  main:
    short_description: Give Slurm the nodes' GPUs, in a new cluster or in the site's
    description:
      - Sets up a new cluster, or adds to the site's only what GPUs need. Changes that could end jobs wait for an
        empty queue.
      - Variables for the cluster are read from all its hosts, whatever the limit, and two that contradict each
        other are refused.
    author: The gpufleet project
    options:
      slurm_gpu_settings:
        description: 'For the cluster: settings for slurm.conf, merged as slurm_config merges them. Unsafe ones
          wait for an empty queue.'
        type: dict
        default: {}
      slurm_gpu_cgroup_settings:
        description: As slurm_gpu_settings, for cgroup.conf.
        type: dict
        default: {}
      slurm_gpu_configless:
        description: Whether to have nodes that are added fetch their files from Slurm's controller.
        type: bool
        default: false
      slurm_gpu_compute_modes:
        description: The compute modes that a job may ask for. Empty adds no prolog, and takes ours out again.
        type: list
        elements: str
        default:
          - default
          - exclusive
        choices:
          - default
          - exclusive
          - prohibited
      slurm_gpu_spank:
        description: Whether to build the plugin for --gpu-mode and CUDA_SET_COMPUTE_MODE on each host.
        type: bool
        default: false
      slurm_gpu_epilog_check:
        description: Whether the epilog checks the GPUs after each job, and drains the node as gpu_health's timer
          would.
        type: bool
        default: false
      slurm_gpu_allow_unsafe_changes:
        description: Whether to make the changes that are unsafe under jobs, when the queue is empty.
        type: bool
        default: false
      slurm_gpu_topology:
        description: 'For the cluster: where Slurm''s topology comes from. discover takes the InfiniBand cabling,
          the NVLink domains and slurm_gpu_switch, and inventory only that variable. keep leaves it to the site.'
        type: str
        default: keep
        choices:
          - keep
          - discover
          - inventory
      slurm_gpu_topology_blocks:
        description: 'For the cluster: whether NVLink domains that are discovered become blocks, in place of the
          tree.'
        type: bool
        default: true
      slurm_gpu_topology_with_dynamic_nodes:
        description: 'For the cluster: whether to turn a topology on although a dynamic node then gets no job until
          the next run.'
        type: bool
        default: false
      slurm_gpu_overwrite_topology:
        description: 'For the cluster: whether slurm_gpu_topology replaces, with a backup, a topology of the site''s
          own.'
        type: bool
        default: false
      slurm_gpu_partition:
        description: The partition that a new node joins. Empty means the default one, and gpu in a new cluster.
        type: str
        default: ''
      slurm_gpu_shards:
        description: Shards for each GPU of a node, which let jobs share it.
        type: int
        default: 0
      slurm_gpu_mps:
        description: MPS shares for each GPU of a node, usually 100.
        type: int
        default: 0
      slurm_gpu_overwrite_node_files:
        description: Whether to replace, with a backup, a host's files that differ from those on Slurm's controller.
        type: bool
        default: false
      slurm_gpu_resume_new_nodes:
        description: Whether a new node is resumed once it can run a job. False leaves it drained for the site's
          own tests.
        type: bool
        default: true
      slurm_gpu_require_acceptance:
        description: Whether a new node stays drained until it has passed accept.yml.
        type: bool
        default: false
      slurm_gpu_oversubscribe:
        description: The OverSubscribe of slurm_gpu_partition, such as YES:8. Empty leaves it.
        type: str
        default: ''
      slurm_gpu_config_path:
        description: slurm.conf. Empty takes the one that the host's daemon reads.
        type: str
        default: ''
      slurm_gpu_autodetect:
        description: 'For each node: how Slurm finds its GPUs. off lists them in gres.conf. auto takes nvml where
          Slurm has that plugin.'
        type: str
        default: auto
        choices:
          - auto
          - nvml
          - nvidia
          - 'off'
      slurm_gpu_gpus:
        description: 'For each node or image: its GPUs, as slurm_gres takes them, in place of those that are discovered.'
        type: raw
        default: discover
      slurm_gpu_node_settings:
        description: 'For each node: keys for its record in slurm.conf.'
        type: dict
        default: {}
      slurm_gpu_address:
        description: 'For each host that is new to slurm.conf: its address there. Empty takes ansible_host if its
          name does not resolve.'
        type: str
        default: ''
      slurm_gpu_like:
        description: 'For each new node: a node in slurm.conf whose partitions, features, weight and switch it takes.'
        type: str
        default: ''
      slurm_gpu_switch:
        description: 'For each node that is on no switch: its leaf switch or block, or one for each topology with
          commas between. With slurm_gpu_topology, any node''s leaf, which may follow the switches above it, as
          in spine1:rack2.'
        type: str
        default: ''
      slurm_gpu_rejoin:
        description: 'For each node that retire.yml has taken out: whether it is to be added again.'
        type: bool
        default: false
      slurm_gpu_packages:
        description: The site's own packages of Slurm, in place of the distribution's, as lists under the keys client,
          node, controller and headers. A package is a name, or name=version.
        type: dict
        default: {}
      slurm_gpu_repo_url:
        description: The site's repository of Slurm, a flat one for apt or one for dnf. Empty adds none.
        type: str
        default: ''
      slurm_gpu_key_url:
        description: The address of the signing key of slurm_gpu_repo_url.
        type: str
        default: ''
      slurm_gpu_key_fingerprint:
        description: The fingerprint that the key at slurm_gpu_key_url has to have.
        type: str
        default: ''
      slurm_gpu_config_server:
        description: 'For an image: Slurm''s controller, from which its nodes get Slurm''s files, as V(head) or
          V(head:6817).'
        type: str
        default: ''
      slurm_gpu_munge_key_source:
        description: For an image, the file that its nodes take munge's key from at each boot.
        type: str
        default: ''
      slurm_gpu_munge_key_command:
        description: 'For an image: a command, as a list of words, that prints munge''s key at each boot.'
        type: list
        elements: str
        default: []
      slurm_gpu_munge_key_in_image:
        description: 'For an image: a file on the Ansible controller with munge''s key, which is then kept in the
          image.'
        type: str
        default: ''
