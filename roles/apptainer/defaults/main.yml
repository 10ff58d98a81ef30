---
# `make docs` writes this from ApptainerSettings.
apptainer_flavour: apptainer
apptainer_version: ''
apptainer_package_url: ''
apptainer_package_sha256: ''
apptainer_scratch: /var/tmp/apptainer
apptainer_images: []
apptainer_ngc_api_key: ''
apptainer_logins: {}
