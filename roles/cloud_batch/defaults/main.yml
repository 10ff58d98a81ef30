---
# `make docs` writes this from BatchSettings.
cloud_batch_provider: ''
cloud_batch_name: gpufleet
cloud_batch_machine: ''
cloud_batch_image: ''
cloud_batch_command: []
cloud_batch_torchrun: false
cloud_batch_nodes: 1
cloud_batch_environment: {}
cloud_batch_shm_size: 8g
cloud_batch_docker_options: []
cloud_batch_boot_image: ''
cloud_batch_install_driver: auto
cloud_batch_driver_version: ''
cloud_batch_gpus_flag: auto
cloud_batch_disk_gb: 0
cloud_batch_spot: false
cloud_batch_wait: 1200
cloud_batch_existing: ''
cloud_batch_directory: gpufleet-batch
cloud_batch_region: us-central1
cloud_batch_gpu_type: ''
cloud_batch_gpus: 0
cloud_batch_warm_nodes: 0
cloud_batch_azure_storage: gpufleet
cloud_batch_azure_node_agent: ''
