"""The node's schedulers beside Slurm."""

from __future__ import annotations

from .._base.errors import GpufleetError
from .._base.run import Run
from .._system.settings import SharedSettings
from . import holds
from .by_daemon import ByDaemon
from .grid_engine import GridEngine
from .lsf import Lsf
from .pbs import Pbs
from .scheduler import Scheduler
from .site import Site

_KINDS: tuple[type[ByDaemon], ...] = (Pbs, Lsf, GridEngine)


def find(shared: SharedSettings) -> list[Scheduler]:
    """List those that schedule this node. The site's commands take the place of ours."""
    if shared.has_scheduler_commands:
        return [Site(shared)]
    return [found for kind in _KINDS if (found := kind.find())]


def resume(run: Run, shared: SharedSettings, purpose: str) -> None:
    """Resume the node in each, and report a drain of ours that this run's variables do not reach."""
    held = [hold.scheduler for hold in holds.load() if hold.purpose == purpose]
    reached: list[Scheduler]
    if shared.drained_by_site:
        reached = []
    elif shared.has_scheduler_commands:
        reached = [Site(shared)] if Site.title in held else []
    else:
        reached = [found for kind in _KINDS if (found := _to_resume(run, kind, is_held=kind.title in held))]
    for scheduler in reached:
        scheduler.resume(run, purpose)
    for title in sorted(set(held) - {scheduler.title for scheduler in reached}):
        run.pending.append(
            f"resuming the node, which stays drained in {title}. This run's variables leave that scheduler alone. Run "
            f"with the variables that drained the node, or resume it yourself and delete {holds.PATH}."
        )


def _to_resume(run: Run, kind: type[ByDaemon], *, is_held: bool) -> Scheduler | None:
    """Find a scheduler. One in which we have noted no drain holds nothing up, as when it has just refused ours."""
    if is_held:
        return kind.find()
    try:
        if found := kind.find():
            found.absence()
    except GpufleetError as error:
        run.warnings.append(f"Nothing is resumed in {kind.title}, where gpufleet has no note of a drain. {error}")
        return None
    return found
