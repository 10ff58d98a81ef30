"""Takes our Pyxis off a host, for remove.yml and for a prune."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress

from .._base import files, leftovers
from .._base.errors import GpufleetError
from .._base.run import Run
from .._slurm.api import client, daemons
from . import stack, stack_edit
from .stack import Stack
from .stack_text import PLUGIN, Line


def remove(run: Run, *, files_stay: bool) -> set[str]:
    """Give the files that have to wait for a later run. `files_stay` says that the cluster's own do."""
    found = stack.find()
    if reason := obstacle(found) or (
        "Slurm's files are not restored yet. Run again once they can be" if files_stay else None
    ):
        run.pending.append(f"removing Pyxis: {reason}.")
    elif _take_away(run, found):
        return set()
    return {PLUGIN, found.path}


def prune(run: Run, config: str) -> None:
    if leftovers.file_entry(run, PLUGIN) and leftovers.should_prune(run, "Pyxis", lambda: obstacle(stack.find(config))):
        _take_away(run, stack.find(config))


def obstacle(found: Stack) -> str | None:
    """Slurm does not tell which jobs ask for a container, and a node without Pyxis would run those on the bare host."""
    if not (daemons.is_any_running() or client.answers(found.config)):
        return "jobs run here, and may need Pyxis. Run again once they have ended" if daemons.has_jobs() else None
    try:
        jobs = client.job_constraints(found.config)
    except GpufleetError:
        return (
            "Slurm's controller does not answer, so whether a job needs Pyxis is not known. Run again once `scontrol "
            "ping` works"
        )
    return "the queue has jobs, which may need Pyxis. Run again once the queue is empty" if jobs else None


def lines_in_force(config: str, *, as_if_pruned: bool) -> list[Line]:
    """List the lines by which Slurm loads a Pyxis here, or would once a prune has taken ours away."""
    found = stack.find(config)
    if not found.is_known and daemons.program("slurmd"):
        raise GpufleetError(f"{found.config} is missing, so Slurm may have a Pyxis. Run again once slurmd runs.")
    if as_if_pruned:
        return [*found.sites, *(line for line in found.set_aside if not why_not_back(found, [line]))]
    return [*found.sites, *found.ours]


def why_not_back(found: Stack, lines: Sequence[Line]) -> str | None:
    for line in lines:
        if fault := stack.fault_of(found, line.target, line.arguments):
            return f"the site's own Pyxis in {line.place} is {fault.kind}. Build it for this Slurm first"
    return None


def take_out(run: Run, found: Stack, returned: Sequence[Line]) -> bool:
    """Take our line out, and then the plugin. Say whether both have gone."""
    stack_edit.unload_ours(run, found, returned)
    follows = found.ours and stack_edit.is_controllers(found) and not run.check_mode
    if follows and not stack_edit.comes(found, lambda later: not later.ours):
        run.pending.append(
            f"removing Pyxis, which {found.path} lists. That file comes from Slurm's controller, so run on that host "
            "too."
        )
        return False
    if os.path.exists(PLUGIN) and run.act(f"remove {PLUGIN}"):
        files.remove(PLUGIN)
    if not run.check_mode:
        with suppress(OSError):
            os.rmdir(os.path.dirname(PLUGIN))
    leftovers.forget(run, {"kind": "file", "name": PLUGIN})
    return True


def _take_away(run: Run, found: Stack) -> bool:
    returned = []
    for line in found.set_aside:
        if reason := why_not_back(found, [line]):
            run.warnings.append(
                f"Your line for Pyxis stays a comment, since {reason}, and then delete `#gpufleet-took-over#` from "
                "that line."
            )
        else:
            returned.append(line)
    return take_out(run, found, returned)
