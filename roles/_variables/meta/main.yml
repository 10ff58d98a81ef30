---
galaxy_info:
  author: The gpufleet project
  description: Describes the variables that all roles share (private)
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []
