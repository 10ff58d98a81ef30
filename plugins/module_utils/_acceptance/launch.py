"""Starts the tests apart from the connection, or finds those that an earlier run has started."""

from __future__ import annotations

import os
import shutil
import sys
import time
from collections.abc import Mapping

from .._base import commands, files, printable, shapes, state_file
from .._base.errors import GpufleetError
from .._system import facts, node_tool, systemd
from .._system.own_names import ACCEPTANCE_FOLDER
from . import proof, state
from .plan_rules import Plan


def require_means(plan: Plan) -> None:
    """Refuse what is sure not to run, before a node is drained for it."""
    if not (systemd.is_running() and commands.which("systemd-run")):
        raise GpufleetError(
            "The tests run as a unit of systemd, which is not running on this host. Test a node that systemd has "
            "booted."
        )
    for command in plan.commands:
        if not commands.which(command.argv[0]):
            remedy = "Give one entry for each argument" if " " in command.argv[0] else "Install it, or give its path"
            raise GpufleetError(
                f"The test {command.name} names {command.argv[0]!r}, which is no program on this host. {remedy} in "
                "gpufleet_accept_commands."
            )
    if plan.level:
        _require_dcgm(plan)


def _require_dcgm(plan: Plan) -> None:
    otherwise = "or set gpufleet_accept_level to 0"
    if not commands.which("dcgmi"):
        raise GpufleetError(f"dcgmi is not installed. Run site.yml with gpu_health_dcgm set to true, {otherwise}.")
    if not (listed := commands.run(["dcgmi", "discovery", "-l"], 60)).ok:
        said = printable.line(listed.tail(2), 200).rstrip(".")
        raise GpufleetError(f"DCGM's host engine gives no answer: {said}. Start nvidia-dcgm.service, {otherwise}.")
    gpus = facts.gpu_state(plan.doctor.timeout)["gpus"]
    layouts = [mig["instances"] for gpu in gpus if (mig := gpu["mig"]) and mig["enabled"]]
    if layouts and (len(gpus) > 1 or len(layouts[0]) != 1):
        raise GpufleetError(f"dcgmi diag cannot test GPUs that MIG divides. Turn MIG off, {otherwise}.")


def inherited(plan: Plan, max_age: int) -> str:
    """Say whether these very tests are "running", or have "ended" with no run there to act on it. Else say nothing."""
    is_running, last = state.is_running(), state.load()
    same = last if last and last.subject.tests == proof.digest(plan) else None
    if is_running and not same:
        raise GpufleetError(
            "An earlier run's tests are still running here, and this run asks for others. Let them end, or run "
            f"`systemctl stop {state.UNIT.name}`."
        )
    if is_running:
        return "running"
    if not same or same.is_collected:
        return ""
    # A test that has brought the node down is not run again unnoticed.
    return "" if same.has_ended_alone and proof.staleness(same, plan, max_age) else "ended"


def start(plan: Plan, ordered_by: str, found_reason: str = "") -> None:
    now, last = int(time.time()), state.load()
    state.save(state.Acceptance(proof.subject(plan), plan.names, ordered_by, now, now, found_reason))
    try:
        start_unit(f"{ACCEPTANCE_FOLDER}/plan.json", {"plan": plan}, plan.seconds)
    except (GpufleetError, OSError):
        if last:
            state.save(last)
        else:
            state.forget()
        raise


def start_unit(path: str, orders: Mapping[str, object], seconds: int, folder_mode: int = 0o700) -> None:
    """Start the unit, from a copy of the tool that goes with it, since the node may have none or another version."""
    tool = f"{ACCEPTANCE_FOLDER}/gpufleet"
    options = [
        f"--unit={state.UNIT.name}",
        "--description=gpufleet's acceptance tests",
        "--collect",
        f"--property=RuntimeDirectory={os.path.basename(ACCEPTANCE_FOLDER)}",  # which systemd removes at the end
        f"--property=RuntimeDirectoryMode={folder_mode:04o}",
        f"--property=RuntimeMaxSec={seconds}",
        "--property=LimitMEMLOCK=infinity",
        f"--setenv=PATH={commands.search_path()}",
        f"--setenv=HOME={os.path.expanduser('~')}",
    ]
    try:
        files.make_directory(ACCEPTANCE_FOLDER, folder_mode)
        files.replace(tool, node_tool.archive(node_tool.carried_sources()), 0o600)
        files.replace(path, state_file.dumps(1, shapes.as_data(orders)).encode(), 0o600)
        commands.output(["systemd-run", *options, "--", sys.executable, "-IS", tool, "accept", path])
    except (GpufleetError, OSError):
        shutil.rmtree(ACCEPTANCE_FOLDER, ignore_errors=True)
        raise
