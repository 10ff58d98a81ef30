---
# `make docs` writes this from DriverSettings.
nvidia_driver_branch: ''
nvidia_driver_ubuntu_branch: ''
nvidia_driver_rhel_branch: ''
nvidia_driver_package_version: ''
nvidia_driver_package_state: present
nvidia_driver_modules: auto
nvidia_driver_source: auto
nvidia_driver_ubuntu_install_from_cuda_repo: auto
nvidia_driver_fabric_manager: auto
nvidia_driver_imex: auto
nvidia_driver_hold: true
nvidia_driver_persistence_mode_on: true
nvidia_driver_peermem: false
nvidia_driver_module_params: ''
nvidia_driver_module_file: ''
nvidia_driver_signing_key: ''
nvidia_driver_signing_certificate: ''
nvidia_driver_skip_reboot: true
nvidia_driver_add_repos: true
nvidia_driver_repo_url: ''
nvidia_driver_key_url: ''
nvidia_driver_key_fingerprint: ''
nvidia_driver_ubuntu_cuda_repo_baseurl: ''
nvidia_driver_rhel_cuda_repo_baseurl: ''
nvidia_driver_rhel_cuda_repo_gpgkey: ''
