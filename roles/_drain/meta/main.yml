---
galaxy_info:
  author: The gpufleet project
  description: Takes a node out of service, and puts it back (private)
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies:
  - role: gpufleet.core._settings
