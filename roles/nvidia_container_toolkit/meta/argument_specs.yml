---
# `make docs` writes this from ToolkitSettings.
argument_specs:
  main:
    short_description: Install the NVIDIA Container Toolkit and keep its CDI spec current
    description:
      - Keeps the installed version unless another is asked for, and edits its config.toml in place.
    author: The gpufleet project
    options:
      nvidia_container_toolkit_version:
        description: A version such as 1.20.2, or latest. Empty keeps an installed toolkit, and otherwise takes
          the newest.
        type: str
        default: ''
      nvidia_container_toolkit_hold:
        description: Whether to keep upgrades from moving a toolkit whose version is set, or locked.
        type: bool
        default: true
      nvidia_container_toolkit_no_cgroups:
        description: 'The value of no-cgroups in config.toml: true, false or auto. auto sets false, unless a rootless
          Docker is running, which may depend on the value that is there.'
        type: raw
        default: auto
      nvidia_container_toolkit_settings:
        description: Further settings for config.toml, as a nested mapping.
        type: dict
        default: {}
      nvidia_container_toolkit_cdi:
        description: Whether to keep a CDI spec.
        type: bool
        default: true
      nvidia_container_toolkit_add_repos:
        description: Whether to manage the repository. False where the site sets up its own sources.
        type: bool
        default: true
      nvidia_container_toolkit_repo_url:
        description: A mirror of https://nvidia.github.io/libnvidia-container.
        type: str
        default: ''
      nvidia_container_toolkit_key_url:
        description: The signing key's address, if it is not where NVIDIA's layout has it. A file:// address names
          a file on the node.
        type: str
        default: ''
      nvidia_container_toolkit_key_fingerprint:
        description: The signing key's fingerprint, for a mirror that signs with its own key.
        type: str
        default: ''
