"""Whether the health check drains a node or resumes it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from .._base import printable
from .._doctor.api import Report, ReportedFinding, headline
from .._slurm.api import reason_of
from .._system.own_names import AWAITS_UPGRADE

_OURS = "gpufleet health: "
_SLURMS_OWN = "Not responding"  # as after a long boot. Slurm clears it by itself when slurmd starts


def update(report: Report, draining_errors: Sequence[ReportedFinding], node: Mapping[str, str]) -> list[str]:
    """Give the arguments for scontrol, if any. Whatever someone else has given a reason for is left as it is."""
    reason = reason_of(node)
    if reason.startswith(AWAITS_UPGRADE) and "DRAIN" in node["State"]:
        return _beside_upgrade(report, draining_errors, node)
    if reason and not reason.startswith(_OURS) and (reason != _SLURMS_OWN or "DRAIN" in node["State"]):
        return []
    if draining_errors:
        wanted = _OURS + printable.line(headline(draining_errors[0]), 160).replace('"', "'")
        return [] if wanted == reason and "DRAIN" in node["State"] else ["State=DRAIN", f"Reason={wanted}"]
    if not reason.startswith(_OURS) or "REBOOT" in node["State"] or "DRAIN" not in node["State"]:
        return []
    # A check that could not be made has not shown the fault to be gone.
    check = reason.removeprefix(_OURS).partition(".")[0]
    is_unmade = any(one["check"] == check and not one["reason"].endswith("is ignored") for one in report["unchecked"])
    has_failed = any(one["id"] in (f"{check}.hung", f"{check}.unreadable") for one in report["findings"])
    return [] if is_unmade or has_failed or report["checks"].get(check) == "error" else ["State=RESUME"]


def _beside_upgrade(report: Report, draining_errors: Sequence[ReportedFinding], node: Mapping[str, str]) -> list[str]:
    """Keep our verdict at the end of the reason of a node that drains for days. Its resume hands that back to us."""
    own = reason_of(node).partition(" | ")[2]
    arguments = update(report, draining_errors, {"State": node["State"], "Reason": own})
    if not arguments:
        return []
    parts = [AWAITS_UPGRADE, *(argument.removeprefix("Reason=") for argument in arguments[1:])]
    return ["State=DRAIN", f"Reason={' | '.join(parts)}"]
