---
galaxy_info:
  author: The gpufleet project
  description: The tasks of remove.yml and retire.yml (private)
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies:
  - role: gpufleet.core._settings
