---
# `make docs` writes this from RegistrySettings.
argument_specs:
  main:
    short_description: Serve mirrored images with TLS, and make the nodes trust the registry
    description:
      - Serves mirrored images with TLS from one host, and makes the others trust it.
    author: The gpufleet project
    options:
      image_registry_host:
        description: The inventory's name for the host that serves. Empty means the first of the group image_registries.
        type: str
        default: ''
      image_registry_name:
        description: The name under which nodes reach the registry. Empty means that host's full name.
        type: str
        default: ''
      image_registry_other_names:
        description: More names and IPv4 addresses for the registry's certificate.
        type: list
        elements: str
        default: []
      image_registry_port:
        description: Where anyone may pull, and nobody may push.
        type: int
        default: 5000
      image_registry_push_port:
        description: Where, on that host alone, the holder of its client certificate may push.
        type: int
        default: 5001
      image_registry_storage:
        description: Where the registry keeps its images.
        type: str
        default: /var/lib/gpufleet-registry
      image_registry_package:
        description: The package with the registry. Empty means docker-registry, or with dnf docker-distribution.
        type: str
        default: ''
      image_registry_images:
        description: The images to mirror, such as nvcr.io/nvidia/pytorch:25.10-py3. A digest pins one.
        type: list
        elements: str
        default: []
      image_registry_ngc_api_key:
        description: The key for nvcr.io.
        type: str
        default: ''
        no_log: true
      image_registry_logins:
        description: For other registries, by host, a username and a password.
        type: dict
        default: {}
        no_log: true
      image_registry_address:
        description: With image_registry_certificate, a registry to trust without asking its host, as for an image.
        type: str
        default: ''
      image_registry_certificate:
        description: The text of the certificate of the registry at image_registry_address, in PEM.
        type: str
        default: ''
