"""The beginning and the end of one node's upgrade."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._base import node_lock
from .._base.errors import GpufleetError
from .._base.run import Run
from .._slurm.api import daemons
from .._system import platform
from . import state, trial_boot


def begin(run: Run, options: Mapping[str, Any]) -> dict[str, Any]:
    """Before the drain, so that a run that dies is known to have left work."""
    _require_own(found := state.require(), options["owner"]["run"])
    if options["reboot"] and not (found.get("is_on_trial") or options["cancel"]):
        # It may have been begun with no reboot, or before the site chose another kernel.
        found["new"]["kernel"] = trial_boot.goal(platform.enter(options["platform"]), found["old"]["kernel"])
    found.setdefault("ran_slurmd", daemons.is_running(daemons.NODE) and not daemons.is_unconfigured())
    state.save({**found, "has_begun": True, "reboots": options["reboot"]})
    node_lock.take(options["owner"], "upgrade.yml")
    return {"has_moved": bool(found["found"]), "ran_slurmd": found["ran_slurmd"]}


def _require_own(found: Mapping[str, Any], run_id: str) -> None:
    if not found["has_begun"] and found.get("prepared_by") != run_id:
        raise GpufleetError("Another run has prepared an upgrade here since this one did. Let that end, and run again.")


def end(run: Run, options: Mapping[str, Any]) -> dict[str, Any]:
    reached = state.require()[options["side"]]
    node_lock.release()
    state.clear()
    return {"line": ", ".join(f"{part} {reached[part]}" for part in ("driver", "toolkit", "kernel") if reached[part])}


def leave(run: Run, options: Mapping[str, Any]) -> None:
    """It stays begun, for any later run to take up."""
    node_lock.release()
