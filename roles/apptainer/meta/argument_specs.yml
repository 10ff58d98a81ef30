---
# `make docs` writes this from ApptainerSettings.
argument_specs:
  main:
    short_description: Install Apptainer or SingularityCE, and pull shared images
    description:
      - Keeps either one that is installed already, gives each user node-local scratch space, and pulls shared images.
    author: The gpufleet project
    options:
      apptainer_flavour:
        description: What to install where there is neither.
        type: str
        default: apptainer
        choices:
          - apptainer
          - singularity-ce
      apptainer_version:
        description: The release to install. Empty takes a repository's, or else the one that the docs name.
        type: str
        default: ''
      apptainer_package_url:
        description: 'A package file to install in its place: http, https or file.'
        type: str
        default: ''
      apptainer_package_sha256:
        description: The checksum of apptainer_package_url's file. It is required for an http address.
        type: str
        default: ''
      apptainer_scratch:
        description: A node-local directory for temporary files and each user's cache. Empty sets none.
        type: str
        default: /var/tmp/apptainer
      apptainer_images:
        description: Images to pull, once, to a shared file system. Each has source and path, and perhaps no_https.
        type: list
        elements: dict
        default: []
      apptainer_ngc_api_key:
        description: The key for nvcr.io.
        type: str
        default: ''
        no_log: true
      apptainer_logins:
        description: 'For other registries, by host: username and password.'
        type: dict
        default: {}
        no_log: true
