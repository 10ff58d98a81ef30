"""The variables enroot_*."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from .._base.settings import Settings, option


@dataclass(frozen=True)
class EnrootSettings(Settings):
    """Install Enroot, with local directories for each user.

    Keeps one that is installed already, with its settings. Enables the hooks for MPI and PyTorch, and lets it use user
    namespaces, the cluster's registry and the site's logins.
    """

    ROLE = "enroot"
    PREFIX = "enroot_"

    version: str = option(
        "", "The release to have. Empty keeps an installed one, and else takes a repository's, or else V(4.1.2)."
    )
    flavour: str = option("enroot", "The package to install.", choices=("enroot", "enroot-hardened"))
    caps: bool = option(True, "Install its +caps package too, without which users cannot import images.")
    mirror: str = option("", "A folder with the release's package files, in place of GitHub: http, https or file.")
    checksums: dict[str, Any] = option({}, "The SHA-256 of each package file, by its name. No file is taken without.")
    storage: str = option(
        "",
        "A directory of its own on local disk, in which each user gets one. Empty means V(/var/lib/gpufleet-enroot), "
        "but an Enroot that is installed already keeps its paths.",
    )
    keep_containers: bool = option(True, "Let a user's named containers outlive that user's last job on the node.")
    cache_days: int = option(7, "The days for which an unused layer stays in a user's cache. 0 keeps none.")
    settings: dict[str, Any] = option({}, "Further keys of enroot.conf. Their values are text, and are not evaluated.")
    hooks: list[str] = option(["50-slurm-pmi.sh", "50-slurm-pytorch.sh"], "Which of Enroot's optional hooks to enable.")
    ngc_api_key: str = option("", "The key for nvcr.io.", secret=True)
    logins: dict[str, Any] = option({}, "For other registries, by host: username and password.", secret=True)
    login_group: str = option("", "The group whose members pull with those logins, and so can read them.")
