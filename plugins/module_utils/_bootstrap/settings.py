"""The variables cloud_batch_*."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from .._base.settings import Settings, automatic, option


@dataclass(frozen=True)
class BatchSettings(Settings):
    """Write a GPU job for Google Cloud Batch, or a pool for Azure Batch.

    It runs on the Ansible controller, and contacts no cloud.
    docs/batch.md names the other roles' variables that it heeds.
    """

    ROLE = "cloud_batch"
    PREFIX = "cloud_batch_"

    provider: str = option("", "google or azure.")
    name: str = option("gpufleet", "The id of the job, and on Azure of the pool and the task too.")
    machine: str = option("", "Such as g2-standard-4 or Standard_NC4as_T4_v3.")
    image: str = option("", "The container's image.")
    command: Any = option(
        [], "Its arguments, as a list or as a line to split as a shell would. With torchrun, the script and its own."
    )
    torchrun: bool = option(
        False, "Run the command under torchrun, with a process for each GPU. On Google it spans the nodes."
    )
    nodes: int = option(1, "On Google, the number of nodes, each with one task. On Azure, the pool's largest size.")
    environment: dict[str, Any] = option({}, "Variables for the container.")
    shm_size: str = option("8g", "The container's shared memory.")
    docker_options: list[str] = option([], "More words for docker run.")
    boot_image: str = option(
        "",
        "Google's name or URI of an image, or Azure's PUBLISHER:OFFER:SKU or the id of a gallery's image. Empty "
        "means batch-debian, or microsoft-dsvm:ubuntu-hpc:2204.",
    )
    install_driver: bool | None = automatic(
        "Whether the platform installs a driver. auto says yes, except on an image of your own."
    )
    driver_version: str = option("", "The version that the platform installs, in quotes.")
    gpus_flag: bool | None = automatic("Whether the container gets --gpus. auto says yes on Google, and no on Azure.")
    disk_gb: int = option(0, "The boot disk's size. 0 leaves it to the platform.")
    spot: bool = option(False, "Use spot nodes.")
    wait: int = option(1200, "Seconds for which the bootstrap waits, in all. At least 900 on Azure.")
    existing: str = option("", "The path of a job or pool of your own, which is copied with the bootstrap merged in.")
    directory: str = option("gpufleet-batch", "Where the files are written.")
    region: str = option("us-central1", "On Google, the job's location.")
    gpu_type: str = option(
        "", "On Google, the accelerator for an N1 machine or a pinned driver, such as nvidia-tesla-t4."
    )
    gpus: int = option(0, "On Google, how many of those each node has. 0 means one, or what the machine type has.")
    warm_nodes: int = option(0, "On Azure, the nodes that stay when there is no task.")
    azure_storage: str = option(
        "gpufleet",
        "Where nodes get the bootstrap. A container in the Batch account's linked storage, or the file's address.",
    )
    azure_node_agent: str = option(
        "", "The node agent's SKU, for an image other than Ubuntu 22.04 and 24.04 from the marketplace."
    )
