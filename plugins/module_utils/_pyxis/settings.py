"""The variables pyxis_*."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from .._base.settings import Settings, option


@dataclass(frozen=True)
class PyxisSettings(Settings):
    """Build Pyxis for the running Slurm, so that srun starts containers.

    Builds it again after Slurm is upgraded. A missing or stale build stops no job. Keeps a Pyxis of the site's own.
    """

    ROLE = "pyxis"
    PREFIX = "pyxis_"

    version: str = option("", "The release to build. Empty takes the one that the docs name.")
    source_url: str = option("", "Where its source archive is, in place of GitHub: http, https or file.")
    source_sha256: str = option(
        "", "The archive's checksum. It is required for all but the release that the docs name."
    )
    arguments: dict[str, Any] = option(
        {}, "Pyxis's arguments in plugstack.conf, such as runtime_path and container_scope. The same on all hosts."
    )
    take_over: bool = option(
        False, "Put this role's build in the place of the site's own Pyxis, and keep the arguments of that."
    )
    on_some_nodes: bool = option(False, "Turn Pyxis on although the run has not built it on every node of the cluster.")
    slurm_prefix: str = option(
        "", "The folder that Slurm is installed under, on a host where no daemon runs and root's PATH lacks it."
    )
