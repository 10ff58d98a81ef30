---
galaxy_info:
  author: The gpufleet project
  description: Does the roles that need no other host in one step (private)
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []
