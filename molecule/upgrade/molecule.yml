---
# Day two on a busy Slurm cluster: upgrades, MIG and settings, and removal.
scenario:
  name: upgrade
