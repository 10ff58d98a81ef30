---
# `make docs` writes this from RegistrySettings.
image_registry_host: ''
image_registry_name: ''
image_registry_other_names: []
image_registry_port: 5000
image_registry_push_port: 5001
image_registry_storage: /var/lib/gpufleet-registry
image_registry_package: ''
image_registry_images: []
image_registry_ngc_api_key: ''
image_registry_logins: {}
image_registry_address: ''
image_registry_certificate: ''
