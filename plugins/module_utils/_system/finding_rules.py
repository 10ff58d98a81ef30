"""What a check can say."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Union

ERROR, WARNING = "error", "warning"
REBOOT, RESTART = "reboot", "restart"


class Finding(NamedTuple):
    id: str  # the check's name, a dot and the fault. Users' settings hold these, so they never change
    severity: str
    summary: str
    evidence: Sequence[str]
    fix: str
    cured_by: str = ""  # where a reboot or an engine's restart is all that is lacking


class Unchecked(NamedTuple):
    reason: str


class Absent:
    """The node has nothing for this check to look at."""


Seen = Mapping[str, Any]  # what the probes saw, by their names
Judgement = Iterator[Union[Finding, Unchecked, Absent]]


def some(items: Iterable[str], limit: int = 8) -> list[str]:
    listed = list(items)
    return listed[:limit] + [f"and {len(listed) - limit} more"] * (len(listed) > limit)


def is_passed_through(gpu: Mapping[str, Any]) -> bool:
    return any(name in (gpu["kernel_driver"] or "") for name in ("vfio", "pci-stub"))


def cards(seen: Seen) -> list[dict[str, Any]]:
    """The GPUs that are the host's to use. One of another generation that the driver leaves is a display card."""
    own = [gpu for gpu in seen["bus"]["gpus"] if not is_passed_through(gpu)]
    served = {gpu["generation"] for gpu in own if gpu["kernel_driver"] == "nvidia"}
    return [gpu for gpu in own if not served or gpu["generation"] in served]


def answered(seen: Seen) -> list[dict[str, Any]]:
    return list(seen.get("nvml", {}).get("gpus", []))
