"""Whether the health check drains a node or resumes it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._base import printable
from .._doctor.api import errors, headline
from .._slurm.api import reason_of

_OURS = "gpufleet health: "
_FOR_CONTAINERS_ALONE = ("toolkit", "cdi", "engines", "cgroups")  # a job of Slurm's meets none of these
_SLURMS_OWN = "Not responding"  # as after a long boot. Slurm clears it by itself when slurmd starts


def draining_errors(report: Mapping[str, Any], for_any_error: bool = False) -> list[dict[str, Any]]:
    return [error for error in errors(report) if for_any_error or error["check"] not in _FOR_CONTAINERS_ALONE]


def update(report: Mapping[str, Any], node: Mapping[str, str], for_any_error: bool = False) -> list[str]:
    """The arguments for scontrol, if any. Whatever someone else has given a reason for is left as it is."""
    reason = reason_of(node)
    if reason and not reason.startswith(_OURS) and (reason != _SLURMS_OWN or "DRAIN" in node["State"]):
        return []
    if found := draining_errors(report, for_any_error):
        wanted = _OURS + printable.line(headline(found[0]), 160).replace('"', "'")
        return [] if wanted == reason and "DRAIN" in node["State"] else ["State=DRAIN", f"Reason={wanted}"]
    if not reason.startswith(_OURS) or "REBOOT" in node["State"] or "DRAIN" not in node["State"]:
        return []
    # A check that could not be made has not shown the fault to be gone.
    check = reason.removeprefix(_OURS).partition(".")[0]
    doubts = [one for one in report["unchecked"] if one["check"] == check and not one["reason"].endswith("is ignored")]
    doubts += [one for one in report["findings"] if one["id"] in (f"{check}.hung", f"{check}.unreadable")]
    return [] if doubts or report["checks"].get(check) == "error" else ["State=RESUME"]
