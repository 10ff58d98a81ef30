---
# `make docs` writes this from GpuConfigSettings.
gpu_config_settings: []
gpu_config_mig: []
gpu_config_mig_file: ''
gpu_config_mig_name: ''
