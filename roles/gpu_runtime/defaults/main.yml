---
# `make docs` writes this from EngineSettings.
gpu_runtime_install_docker: false
gpu_runtime_default: auto
gpu_runtime_cdi: auto
gpu_runtime_docker_shm_size: ''
gpu_runtime_docker_ulimits: {}
gpu_runtime_docker_cgroup_driver: ''
gpu_runtime_docker_settings: {}
gpu_runtime_site_networks: []
gpu_runtime_state: present
gpu_runtime_engines: []
gpu_runtime_enable_cri: false
gpu_runtime_rootless_users: []
gpu_runtime_docker_add_repos: true
gpu_runtime_docker_repo_url: ''
gpu_runtime_docker_key_url: ''
gpu_runtime_docker_key_fingerprint: ''
