---
# `make docs` writes this from FabricSettings.
argument_specs:
  main:
    short_description: Give jobs and containers RDMA between the nodes' GPUs
    description:
      - Adopts the RDMA stack that is there, or installs one. It restarts none under jobs or mounts.
    author: The gpufleet project
    options:
      gpu_fabric_unlimited_memlock:
        description: Whether jobs and containers may lock any amount of memory, as RDMA needs.
        type: bool
        default: true
      gpu_fabric_cdi:
        description: Whether to keep a CDI spec, by which a container can ask for the RDMA devices.
        type: bool
        default: true
      gpu_fabric_nccl_conf:
        description: Whether to name the rails in /etc/nccl.conf. A key that the site has set stays.
        type: bool
        default: false
      gpu_fabric_nccl_socket_interfaces:
        description: For that file, the exact names of the interfaces over which NCCL's ranks find each other.
        type: list
        elements: str
        default: []
      gpu_fabric_nccl_settings:
        description: Further keys for /etc/nccl.conf, such as C(NCCL_IB_GID_INDEX).
        type: dict
        default: {}
      gpu_fabric_imex_group:
        description: The inventory's group of the nodes that share this node's NVLink domain. It gives IMEX its
          list of nodes.
        type: str
        default: ''
      gpu_fabric_imex_address:
        description: This node's address in IMEX's list of nodes. Empty takes ansible_host, or else its name.
        type: str
        default: ''
      gpu_fabric_imex_nodes:
        description: The list's addresses in their order, in place of a group.
        type: list
        elements: str
        default: []
      gpu_fabric_imex_replace:
        description: Whether to replace a list that the site has written, where it differs.
        type: bool
        default: false
      gpu_fabric_imex_restart:
        description: Whether to restart nvidia-imex for a new list, on a node with no work. Drain the whole domain
          first.
        type: bool
        default: false
      gpu_fabric_stack:
        description: What to install where there is no RDMA stack.
        type: str
        default: distribution
        choices:
          - distribution
          - doca
      gpu_fabric_gpudirect:
        description: How adapters reach the GPUs' memory. auto takes DMA-BUF where that works, and else loads nvidia-peermem.
        type: str
        default: auto
        choices:
          - auto
          - dmabuf
          - peermem
          - none
      gpu_fabric_doca_version:
        description: The release of DOCA to install, as its folder in the repository is named.
        type: str
        default: 3.2.3
      gpu_fabric_doca_add_repo:
        description: Whether to add DOCA's repository. False where the site sets up its own source.
        type: bool
        default: true
      gpu_fabric_doca_repo_url:
        description: A mirror of https://linux.mellanox.com/public/repo/doca.
        type: str
        default: ''
      gpu_fabric_doca_repo_baseurl:
        description: The repository's whole address, with release, distribution and architecture.
        type: str
        default: ''
      gpu_fabric_doca_key_url:
        description: The signing key's address, if it is not where the vendor's layout has it. A file:// address
          names a file on the node.
        type: str
        default: ''
      gpu_fabric_doca_key_fingerprint:
        description: The signing key's fingerprint, for a mirror that signs with its own key.
        type: str
        default: ''
