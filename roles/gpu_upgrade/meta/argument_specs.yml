---
# `make docs` writes this from UpgradeSettings.
argument_specs:
  main:
    short_description: Preview an upgrade of the driver and the toolkit, and download its packages
    description:
      - playbooks/upgrade.yml runs it, and then moves the nodes.
    author: The gpufleet project
    options:
      gpu_upgrade_driver:
        description: latest of the node's branch, a branch, a version, or keep.
        type: str
        default: latest
      gpu_upgrade_toolkit:
        description: latest, a version, or keep.
        type: str
        default: keep
      gpu_upgrade_reboot:
        description: Reboot, in place of reloading the module. A node whose next boot starts another kernel is then
          due too.
        type: bool
        default: false
      gpu_upgrade_cancel:
        description: Call off the upgrades that earlier runs have begun, and begin none.
        type: bool
        default: false
      gpu_upgrade_batch:
        description: How many nodes are out of service at once, after the canary.
        type: int
        default: 1
      gpu_upgrade_timeout:
        description: Seconds for which a node may fail the doctor before it goes back.
        type: int
        default: 600
