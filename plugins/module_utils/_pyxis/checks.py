"""The doctor's check that Slurm can load Pyxis, and that Pyxis can start a container."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import NamedTuple

from .._base import commands
from .._slurm.api import daemons
from .._system.check_rules import ERROR, WARNING, Absent, Check, Finding, Judgement, Probe
from .._system.seen_rules import Seen

_FAULTS = {
    "missing": "Pyxis is listed and not installed",
    "stale": "Pyxis was built for another release of Slurm",
    "broken": "Pyxis does not load",
}
_RUN = "Run site.yml with gpufleet_pyxis: true, or the role pyxis, on this host."
_TAKE_OVER = "set pyxis_take_over to true and run the role pyxis."


class Build(NamedTuple):
    line: str  # with its place
    is_ours: bool
    is_required: bool
    fault: str = ""
    said: Sequence[str] = ()


class Pyxis(NamedTuple):
    builds: Sequence[Build]
    runs_jobs: bool = False
    lacks_enroot: bool = False
    missing_folder: str = ""


def _look_at_pyxis(seen: Seen) -> Pyxis | None:
    if not daemons.program("sbatch"):
        return None
    from . import stack  # late, so that a node without Slurm does not compile the readers of its files

    found = stack.find()
    if not (lines := [line for line in found.lines if not line.is_set_aside]):
        return None
    builds = [
        Build(
            f"{line.place} has `{line.kind} {line.target}`",
            line.is_ours,
            line.kind == "required",
            *(stack.fault_of(found, line.target, line.arguments) or ()),
        )
        for line in lines
    ]
    if not stack.runs_jobs():
        return Pyxis(builds)
    folder = stack.runtime_path(lines[0].arguments)
    lacks_folder = daemons.is_running(daemons.NODE) and not os.path.isdir(folder)
    return Pyxis(builds, True, not commands.which("enroot"), folder * lacks_folder)


def _judge_pyxis(seen: Seen) -> Judgement:
    if not (pyxis := seen.get(Pyxis)):
        yield Absent()
        return
    working = [build for build in pyxis.builds if not build.fault]
    for build in pyxis.builds:
        if build.fault:
            yield _of_fault(build, runs_jobs=pyxis.runs_jobs, has_other=bool(working))
    if len(working) > 1:
        fix = f"Keep only one of these lines, or {_TAKE_OVER}"
        yield Finding("pyxis.twice", WARNING, "Slurm loads Pyxis twice", [build.line for build in working], fix)
    if not (working and pyxis.runs_jobs):
        return
    if not (working[0].is_required or working[0].is_ours):
        summary = "Pyxis is optional, so a task whose container does not start runs on the bare host"
        fix = f"Change `optional` to `required` in that line, or {_TAKE_OVER}"
        yield Finding("pyxis.unguarded", WARNING, summary, [working[0].line], fix)
    if pyxis.lacks_enroot:
        summary = "Pyxis has no Enroot, so every container fails"
        evidence = [working[0].line, "there is no enroot on the system's PATH"]
        fix = "Run site.yml with gpufleet_enroot: true on this host."
        yield Finding("pyxis.no_enroot", WARNING, summary, evidence, fix)
    if pyxis.missing_folder:
        summary = "Pyxis lacks its runtime_path, so containers fail"
        fix = "Create that folder. slurmd does so when it starts, if the folder above is there."
        yield Finding("pyxis.no_folder", WARNING, summary, [f"there is no {pyxis.missing_folder}"], fix)


def _of_fault(build: Build, *, runs_jobs: bool, has_other: bool) -> Finding:
    """Only a fault that stops plain jobs too is an error, for which the health check drains the node."""
    if build.is_required:
        effect = ", and is required, so every job fails here"
    elif has_other:
        effect = ""
    elif runs_jobs and build.is_ours and "configuration" in " ".join(build.said):  # its guard still loads
        effect = ", so every container fails here"
    elif runs_jobs:
        effect = ", so a job that asks for a container runs on the bare host here"
    else:
        effect = ", so srun refuses --container-image here"
    fix = _RUN if build.is_ours else f"Build Pyxis for this Slurm and check its line, or {_TAKE_OVER}"
    severity = ERROR if build.is_required else WARNING
    return Finding(f"pyxis.{build.fault}", severity, _FAULTS[build.fault] + effect, [build.line, *build.said], fix)


CHECKS = (
    Check(
        "pyxis",
        _judge_pyxis,
        faults=[*_FAULTS, "twice", "unguarded", "no_enroot", "no_folder"],
        probes=[Probe(_look_at_pyxis, Pyxis, "Slurm, loading Pyxis")],
        if_hung=WARNING,
        needs_gpus=False,
        gates=False,  # since Slurm comes after the gate
    ),
)
