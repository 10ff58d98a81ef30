---
# `make docs` writes this from ToolkitSettings.
nvidia_container_toolkit_version: ''
nvidia_container_toolkit_hold: true
nvidia_container_toolkit_no_cgroups: auto
nvidia_container_toolkit_settings: {}
nvidia_container_toolkit_cdi: true
nvidia_container_toolkit_add_repos: true
nvidia_container_toolkit_repo_url: ''
nvidia_container_toolkit_key_url: ''
nvidia_container_toolkit_key_fingerprint: ''
