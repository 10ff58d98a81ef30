"""Names of the collection's files and units on a node, where several features refer to them."""

TOOL = "/usr/local/bin/gpufleet"
DEVICES_UNIT = "gpufleet-nvidia-devices.service"
HEALTH_CHECK_UNIT = "gpufleet-health.service"
MIG_CHANGED = "/var/lib/gpufleet/mig-changed"  # there from a change of MIG layout until Slurm has it
AWAITS_UPGRADE = "gpufleet upgrade: due once its work has ended"  # the reason of a node that is left draining
