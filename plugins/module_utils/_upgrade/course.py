"""The beginning and the end of one node's upgrade."""

from __future__ import annotations

from typing import NamedTuple

from .._base import node_lock
from .._base.errors import GpufleetError
from .._slurm.api import daemons
from .._system.platform import Platform
from . import state, trial_boot


class Begun(NamedTuple):
    has_moved: bool  # in an earlier run
    ran_slurmd: bool


def begin(platform: Platform, owner: node_lock.Owner, *, reboots: bool, cancels: bool) -> Begun:
    """Mark the upgrade as begun and lock the node, before the drain, so that a run that dies is seen to leave work."""
    upgrade = state.require()
    _require_own(upgrade, owner.run)
    if reboots and not (upgrade.is_on_trial or cancels):
        # It may have been begun with no reboot, or before the site chose another kernel.
        upgrade.new.kernel = trial_boot.goal(platform, upgrade.old.kernel)
    if upgrade.ran_slurmd is None:
        upgrade.ran_slurmd = daemons.is_running(daemons.NODE) and not daemons.is_unconfigured()
    upgrade.has_begun = True
    upgrade.reboots = reboots
    state.save(upgrade)
    node_lock.take(owner, "upgrade.yml")
    return Begun(upgrade.has_moved, upgrade.ran_slurmd)


def _require_own(upgrade: state.Upgrade, run_id: str) -> None:
    if not upgrade.has_begun and upgrade.prepared_by != run_id:
        raise GpufleetError("Another run has prepared an upgrade here since this one did. Let that end, and run again.")


def end(side: str) -> dict[str, str]:
    reached = state.require().side(side).versions()
    node_lock.release()
    state.clear()
    return {"line": ", ".join(f"{part} {version}" for part, version in reached.items() if version)}


def leave() -> None:
    """Unlock the node. The upgrade stays begun, for any later run to take up."""
    node_lock.release()
