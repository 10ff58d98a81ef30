"""The beginning and the end of one node's upgrade."""

from __future__ import annotations

from typing import NamedTuple

from .._base import files, node_lock
from .._base.errors import GpufleetError
from .._drain.api import slurm
from .._slurm.api import daemons
from .._system.platform import Platform
from . import ledger, state, trial_boot
from .ledger_rules import Failure, Ledger


class Begun(NamedTuple):
    has_moved: bool  # in an earlier run
    ran_slurmd: bool
    is_slurmd_stopped: bool = False  # by the site, so that the node will stay drained


def begin(platform: Platform, owner: node_lock.Owner, *, reboots: bool, cancels: bool) -> Begun:
    """Mark the upgrade as begun and lock the node, before the drain, so that a run that dies is seen to leave work."""
    upgrade = state.require()
    _require_own(upgrade, owner.run)
    if reboots and not (upgrade.is_on_trial or cancels):
        # It may have been begun with no reboot, or before the site chose another kernel.
        trial_boot.aim(platform, upgrade)
    if upgrade.ran_slurmd is None:
        upgrade.ran_slurmd = daemons.is_running(daemons.NODE) and not daemons.is_unconfigured()
    is_slurmd_stopped = not upgrade.ran_slurmd and bool(slurm.find())
    upgrade.has_begun = True
    upgrade.reboots = reboots
    state.save(upgrade)
    node_lock.take(owner, "upgrade.yml")
    return Begun(upgrade.has_moved, upgrade.ran_slurmd, is_slurmd_stopped)


def _require_own(upgrade: state.Upgrade, run_id: str) -> None:
    if not upgrade.has_begun and upgrade.prepared_by != run_id:
        raise GpufleetError(
            "Another run has prepared an upgrade here since this one did. Wait until that run has ended, and run again."
        )


def set_aside() -> Begun:
    """Make this a node that only drains: unchanged, with no owner, and open to another plan."""
    upgrade = state.begun()
    if upgrade and upgrade.has_moved:
        raise GpufleetError("Another run has moved this node part of the way since the preview. Run again.")
    state.mark_draining()  # first, so that a run that dies is seen to leave a drain
    ran_slurmd = bool(upgrade and upgrade.ran_slurmd)
    _take_back(upgrade)
    return Begun(has_moved=False, ran_slurmd=ran_slurmd)


def _take_back(upgrade: state.Upgrade | None) -> None:
    if upgrade:
        upgrade.has_begun, upgrade.ran_slurmd = False, None
        state.save(upgrade)
    node_lock.release()


def note_failure(failure: Failure) -> dict[str, bool]:
    """Keep a failure on the node itself, unless it came before any change."""
    has_moved = bool((upgrade := state.begun()) and upgrade.has_moved)
    if has_moved:
        ledger.add(Ledger(failures=[failure]))
    return {"has_moved": has_moved}


def end(side: str) -> dict[str, str]:
    """End the upgrade of a node that is in service again with that side, and say what it has."""
    upgrade = state.load()
    reached = upgrade.side(side).versions() if upgrade else {}
    node_lock.release()
    state.clear()
    files.remove(state.DRAINING_PATH)
    return {"versions": ", ".join(f"{part} {version}" for part, version in reached.items() if version)}


def put_off() -> None:
    """End the turn of a node that is in service again, unchanged. It keeps its packages for a later one."""
    _take_back(state.begun())
    files.remove(state.DRAINING_PATH)


def leave() -> None:
    """Unlock the node. The upgrade stays begun, for any later run to take up."""
    node_lock.release()
