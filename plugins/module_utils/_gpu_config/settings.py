"""The variables gpu_config_*."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from .._base.settings import Settings, option


@dataclass(frozen=True)
class GpuConfigSettings(Settings):
    """Set GPUs and their MIG layout, now and at each boot.

    Sets power, clocks, ECC, compute mode and persistence, and partitions idle GPUs. A unit does so again at each boot.
    """

    ROLE = "gpu_config"
    PREFIX = "gpu_config_"

    settings: list[dict[str, Any]] = option(
        [], "Entries with the options of the module gpu_settings. A later one outranks an earlier one."
    )
    mig: list[dict[str, Any]] = option([], "A layout, as the module gpu_mig takes it.")
    mig_file: str = option("", "A file of nvidia-mig-parted's on the Ansible controller, in place of gpu_config_mig.")
    mig_name: str = option("", "Which layout of gpu_config_mig_file.")
