"""All the features' checks, and the sets of them that are made for one purpose."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .report_rules import IDS, check_ignored, errors

__all__ = ["IDS", "check_ignored"]

OF_THE_DRIVER = ("pci", "module", "versions", "gpus", "devices")
BEFORE_GPU_SETTINGS = ("pci", "module", "versions", "devices")
AFTER_MIG_CHANGE = ("pci", "module", "gpus", "slurm")
NEVER_EXCUSED = (*OF_THE_DRIVER, "fabric")


def draining_errors(report: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [error for error in errors(report) if error["check"] not in ("toolkit", "cdi", "engines", "cgroups")]
