---
# `make docs` writes this from EngineSettings.
argument_specs:
  main:
    short_description: Give the container engines access to the GPUs
    description:
      - Merges the nvidia runtime and CDI into each engine's configuration. A restart that would stop containers
        is left pending.
    author: The gpufleet project
    options:
      gpu_runtime_install_docker:
        description: Whether to install Docker where there is none. The RHEL family gets docker-ce, and others their
          own.
        type: bool
        default: false
      gpu_runtime_default:
        description: 'Whether nvidia is the default runtime: true, false or auto. auto makes it so, unless the site
          has chosen another or the host is in slurm_nodes.'
        type: raw
        default: auto
      gpu_runtime_cdi:
        description: 'Whether CDI is on in the engine: true, false or auto. auto turns it on, unless the site has
          turned it off.'
        type: raw
        default: auto
      gpu_runtime_docker_shm_size:
        description: Docker's default size of /dev/shm, such as 1G. Empty leaves it.
        type: str
        default: ''
      gpu_runtime_docker_ulimits:
        description: Default ulimits by name, each both soft and hard. For training, memlock -1 and stack 67108864
          are usual.
        type: dict
        default: {}
      gpu_runtime_docker_cgroup_driver:
        description: Docker's cgroup driver. Empty leaves it.
        type: str
        default: ''
        choices:
          - ''
          - cgroupfs
          - systemd
      gpu_runtime_docker_settings:
        description: Further settings for daemon.json, merged as docker_daemon_config merges them.
        type: dict
        default: {}
      gpu_runtime_site_networks:
        description: Networks of the site that the node's routes do not show. A bip or address pool in gpu_runtime_docker_settings
          that overlaps one, or a route, is refused.
        type: list
        elements: str
        default: []
      gpu_runtime_state:
        description: absent takes the nvidia runtime out of the engines again.
        type: str
        default: present
        choices:
          - present
          - absent
      gpu_runtime_engines:
        description: The engines to configure where they are installed. Empty means all, except a containerd that
          stands beside another engine and serves no kubelet.
        type: list
        elements: str
        default: []
        choices:
          - docker
          - docker_snap
          - containerd
          - crio
          - podman
          - k3s
          - rke2
      gpu_runtime_enable_cri:
        description: Whether to turn containerd's CRI plugin on where it is disabled.
        type: bool
        default: false
      gpu_runtime_rootless_users:
        description: The users whose rootless Docker to configure.
        type: list
        elements: str
        default: []
      gpu_runtime_docker_add_repos:
        description: Whether to add Docker's repository on the RHEL family, where Docker is to be installed.
        type: bool
        default: true
      gpu_runtime_docker_repo_url:
        description: A mirror of https://download.docker.com/linux/rhel.
        type: str
        default: ''
      gpu_runtime_docker_key_url:
        description: The signing key's address, if it is not where the vendor's layout has it. A file:// address
          names a file on the node.
        type: str
        default: ''
      gpu_runtime_docker_key_fingerprint:
        description: The signing key's fingerprint, for a mirror that signs with its own key.
        type: str
        default: ''
