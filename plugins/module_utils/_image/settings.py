"""The variables dgx_image_*."""

from __future__ import annotations

from dataclasses import dataclass

from .._base.settings import Settings, option


@dataclass(frozen=True)
class DgxImageSettings(Settings):
    """Add to an image what a DGX node needs in a cluster.

    Adds time, NFS, network, Slurm client and build packages in one transaction, and on request CUDA and root's SSH
    files.
    """

    ROLE = "dgx_image"
    PREFIX = "dgx_image_"

    skip: list[str] = option(
        [],
        "The needs to leave out.",
        choices=("time_sync", "nfs_server", "network", "slurm_client", "munge", "libssh2", "build_tools", "pip", "lvm"),
    )
    extra_packages: list[str] = option([], "Further packages to install in the image, by name.")
    cuda: str = option("none", "What to install of CUDA.", choices=("none", "cublas", "toolkit"))
    cuda_version: str = option(
        "", "A CUDA version such as 12.8, in quotes. Empty takes the newest that the driver runs in full."
    )
    ssh_keys_from: str = option(
        "", "The root directory of a reference image on the build host, whose /root/.ssh is copied."
    )
