---
# Shared by all roles, so they carry the collection's name.
gpufleet_package_lock_timeout: 600
gpufleet_allow_container_stop: false
gpufleet_proxy: ""
gpufleet_no_proxy: ""
gpufleet_add_epel: true
gpufleet_epel_repo_url: ""
gpufleet_epel_key_url: ""
gpufleet_epel_key_fingerprint: ""
gpufleet_image_gpu: ""
gpufleet_image_kernel: ""
gpufleet_image_secure_boot: false
gpufleet_image_dgx: auto
gpufleet_image_slurm: false
gpufleet_apptainer: false
gpufleet_health: true
gpufleet_kubernetes: true
gpufleet_drain_timeout: 3600
gpufleet_drain_kill: false
gpufleet_remove_driver: false
gpufleet_expected_gpus: 0
gpufleet_doctor_ignore: []
gpufleet_doctor_container: ""
gpufleet_doctor_cuda: false
gpufleet_doctor_timeout: 20
