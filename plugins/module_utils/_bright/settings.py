"""The variables bright_*."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from .._base.settings import Settings, option


@dataclass(frozen=True)
class BrightSettings(Settings):
    """Add DGX nodes to a Bright or Base Command Manager cluster.

    It runs on the active head node. The image is built with the other roles' variables, such as gpufleet_image_gpu.
    """

    ROLE = "bright"
    PREFIX = "bright_"

    image: str = option("dgx-image", "The software image's name.")
    image_root: str = option("", "The image's directory on the head node. Empty means /cm/images/NAME.")
    image_tarball: str = option(
        "", "A tarball on the head node, which is unpacked where that directory is missing or empty."
    )
    ssh_keys_from: str = option(
        "/cm/images/default-image", "The image whose /root/.ssh lets the head node log in. Empty for none."
    )
    kernel_modules: list[str] = option(
        [], "Modules for the image's ramdisk, besides those of the image that the nodes boot now."
    )
    kernel_parameters: str = option("", "Words to add to the image's kernel parameters.")
    category: str = option("dgx", "The nodes' category.")
    base_category: str = option(
        "default",
        "The category that bright_category is cloned from. Left at V(default), it is the nodes' own if they share one.",
    )
    allow_loss: bool = option(
        False, "Move nodes even if their present category has roles, exclude lists or settings that the new one lacks."
    )
    nodes: list[str] = option(
        [], "Host lists, such as dgx[01-08]. These alone are assigned, and so reimaged at their next boot."
    )
    network: str = option("internalnet", "Where nodes that Bright does not know yet get their addresses.")
    macs: dict[str, Any] = option({}, "The MAC address of each node in bright_nodes, by its name.")
    bmc_address: str = option(
        "", "Each node's BMC, with %s for the node's name, as in %s-bmc. With no address, its boot order is left alone."
    )
    bmcs: dict[str, Any] = option({}, "BMC addresses by node, for those that follow no pattern.")
    bmc_user: str = option("", "The BMCs' user.")
    bmc_password: str = option("", "The password of bright_bmc_user.", secret=True)
    bmc_verify_tls: bool = option(True, "Whether their certificates must be valid.")
    bmc_ca_file: str = option("", "A file on the head node with the certificates to trust, in place of the system's.")
    bmc_reset: bool = option(False, "Reset the nodes that this run assigns, whatever runs on them.")
    slurm: bool = option(True, "Give Slurm the GPUs.")
    slurm_instance: str = option("slurm", "Slurm's name in Bright 9 and later.")
    slurm_overlay: str = option(
        "slurm-client", "There, the overlay that is cloned for nodes that no overlay serves yet."
    )
    slurm_queue: str = option("defq", "The queue that the nodes join. Nodes that have another do not join V(defq).")
    slurm_oversubscribe: str = option("YES:8", "The oversubscription of bright_slurm_queue. Empty leaves it.")
    slurm_gpus: int = option(8, "The GPUs of each node.")
    slurm_autodetect: str = option(
        "none",
        "How Slurm finds the GPUs. none lists one resource for each device file.",
        choices=("none", "bcm", "nvml"),
    )
    slurm_accounting: bool = option(
        False, "Have Slurm gather jobs' use and account for GPUs. It needs slurmdbd, and restarts slurmctld."
    )
    slurm_settings: dict[str, Any] = option({}, "More for slurm.conf, after Bright's section.")
    singularity: bool = option(
        True, "Install cm-apptainer, or on 8.2 cm-singularity, on the head node and in the image."
    )
    kubernetes: bool = option(False, "Prepare for Kubernetes, with no swap, and nvidia as the default runtime.")
    kubernetes_config: str = option(
        "", "A file that cm-kubernetes-setup has saved on the head node. With it the tool runs, and reboots the nodes."
    )
    kubernetes_users: dict[str, Any] = option({}, "Roles by user, such as cluster-admin.")
    thin_pool_disk: str = option("", "A second disk, such as /dev/sdb, for a thin pool at /var/lib/docker.")
    disk_setup_file: str = option("", "A layout on the head node, in place of the category's.")
    repartition: bool = option(False, "Allow a new disk layout, which erases the nodes' disks at their next boot.")
    registry: str = option(
        "none",
        "own runs the role image_registry on the head node. bright sets Bright's own up, and pushes "
        "image_registry_images to it.",
        choices=("none", "own", "bright"),
    )
    registry_config: str = option("", "A file that the registry's wizard has saved on the head node.")
    registry_address: str = option("", "Where Bright's own registry serves, if not at V(HEAD.cm.cluster:5000).")
    imageupdate: str = option("dry", "What to do for the named nodes that are up.", choices=("none", "dry", "write"))
