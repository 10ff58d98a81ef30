"""A small site as its administrator would have left it, with a driver from NVIDIA's repository."""

from . import slurm, vendor

DRIVER, NEXT_BRANCH = "595.71.05", "610.43.02"
NVIDIAS_SOURCE = "/etc/apt/sources.list.d/nvidia.list"
HEAD = """\
# The site's own
ClusterName=site
SlurmUser=slurm
SlurmctldPidFile=/run/slurmctld/slurmctld.pid
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmdSpoolDir=/var/lib/slurm/slurmd
SelectType = select/cons_tres
ProctrackType=proctrack/linuxproc
SchedulerParameters=batch_sched_delay=0,sched_interval=1
"""
_CONFIG = f"{HEAD}Prolog=/etc/slurm/site-prolog\nPartitionName=work Nodes=ALL Default=YES\n"


def driver(node):
    """The node has the trait with-driver."""
    node.write(NVIDIAS_SOURCE, f"deb [trusted=yes] http://mirror.lab/{vendor.CUDA.format('debian13')} /\n")
    node.sh("modprobe nvidia; nvidia-smi -L; nvidia-modprobe -u -c 0")


def cluster(head, nodes):
    lines = "".join(f"\nNodeName={node.name} NodeAddr={{{node.name}}} CPUs=2\n" for node in nodes)
    slurm.set_up_by_hand(head, nodes, _CONFIG + lines)


def loaded(node):
    return node.sh(r"grep -oP '\d{3}\.[\d.]+' /proc/driver/nvidia/version | head -1")


def drained(head):
    return head.sh("sinfo -h -t drain -o '%n %E'")
