---
# `make docs` writes this from EnrootSettings.
argument_specs:
  main:
    short_description: Install Enroot, with local directories for each user
    description:
      - Keeps one that is installed already, with its settings. Enables the hooks for MPI and PyTorch, and lets
        it use user namespaces, the cluster's registry and the site's logins.
    author: The gpufleet project
    options:
      enroot_version:
        description: The release to have. Empty keeps an installed one, and else takes a repository's, or else V(4.1.2).
        type: str
        default: ''
      enroot_flavour:
        description: The package to install.
        type: str
        default: enroot
        choices:
          - enroot
          - enroot-hardened
      enroot_caps:
        description: Install its +caps package too, without which users cannot import images.
        type: bool
        default: true
      enroot_mirror:
        description: 'A folder with the release''s package files, in place of GitHub: http, https or file.'
        type: str
        default: ''
      enroot_checksums:
        description: The SHA-256 of each package file, by its name. No file is taken without.
        type: dict
        default: {}
      enroot_storage:
        description: A directory of its own on local disk, in which each user gets one. Empty means V(/var/lib/gpufleet-enroot),
          but an Enroot that is installed already keeps its paths.
        type: str
        default: ''
      enroot_keep_containers:
        description: Let a user's named containers outlive that user's last job on the node.
        type: bool
        default: true
      enroot_cache_days:
        description: The days for which an unused layer stays in a user's cache. 0 keeps none.
        type: int
        default: 7
      enroot_settings:
        description: Further keys of enroot.conf. Their values are text, and are not evaluated.
        type: dict
        default: {}
      enroot_hooks:
        description: Which of Enroot's optional hooks to enable.
        type: list
        elements: str
        default:
          - 50-slurm-pmi.sh
          - 50-slurm-pytorch.sh
      enroot_ngc_api_key:
        description: The key for nvcr.io.
        type: str
        default: ''
        no_log: true
      enroot_logins:
        description: 'For other registries, by host: username and password.'
        type: dict
        default: {}
        no_log: true
      enroot_login_group:
        description: The group whose members pull with those logins, and so can read them.
        type: str
        default: ''
