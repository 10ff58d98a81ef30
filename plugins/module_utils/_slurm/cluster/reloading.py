"""Has a host's daemons take the new files, and sees that they did.

From 23.11 on, slurmd reloads by starting a successor. If that rejects the files, the old process carries on, and the
node dies only at its next start. So a change has taken only once the old process is gone and another runs.
"""

from __future__ import annotations

import os
import re
import signal
import time
from contextlib import suppress

from ..._base import commands, versions
from ..._base.errors import GpufleetError
from ..._base.run import Run
from ..._system import processes, systemd
from .. import copies, daemons, default_rules, identity
from ..conf import gres_edit_rules
from ..job_mode import switching
from .member_rules import Member
from .plan_rules import Activation, Findings, Plan, PlannedNode, Watch

_SECONDS = 120
_NUDGE_SECONDS = 10  # the controller's message can be late, or lost with a dead node that was to pass it on
_SETTLING_SECONDS = 2


def watch() -> Watch:
    """Note slurmd's process before the change, and where its logs end."""
    process = daemons.daemons(daemons.NODE)[0]
    logs = {path: os.path.getsize(path) for path in processes.logs_of(process)}
    return Watch(process.pid, process.instance, time.time(), logs)


def reload(run: Run, plan: Plan, member: Member, found: Findings) -> dict[str, str]:
    """Have the daemons take the files. A refusal is given as `rejection`, so that all hosts can go back."""
    try:
        if plan.activation is Activation.RESTART and not member.is_controller:
            _restart_backup(run)
        if plan.activation and found.slurmd and not _has_lost_a_gpu(run, plan, member):
            if plan.activation is Activation.RESTART:
                _restart(run, found.slurmd)
            elif not run.check_mode:
                _confirm(plan, found.slurmd)
    except (GpufleetError, OSError) as error:
        return {"rejection": f"{member.name}: {error}"}
    if plan.drops_epilog and not run.check_mode:
        switching.end_all()  # of a job that started during the run
    return {}


def revive(run: Run, plan: Plan, member: Member, found: Findings) -> None:
    """Bring the daemons back, once the earlier files are in place again."""
    if found.runs_slurmctld and not member.is_controller and plan.activation is Activation.RESTART:
        daemons.CONTROLLER.require("restart")
    if found.slurmd and not daemons.is_running(daemons.NODE):
        if run.act(f"start {daemons.NODE.name}"):
            daemons.NODE.require("start")
    elif found.slurmd and plan.activation is Activation.RESTART:
        _restart(run, found.slurmd)


def start(run: Run, node: PlannedNode, *, controller_is_up: bool) -> None:
    """Start a node's slurmd that is meant to run. A new node is drained by now."""
    if daemons.runs_as_node():
        return
    if node.is_joining and not controller_is_up:
        run.pending.append(
            "starting slurmd. A new node has to be drained first, and slurmctld does not run. Start slurmctld, and "
            "run again."
        )
    elif not is_to_start(run, node):
        run.pending.append("loading Slurm's new files. slurmd is stopped, and loads them when you next start it.")
    elif run.act(f"start {daemons.NODE.name}"):
        daemons.NODE.require("start")


def is_to_start(run: Run, node: PlannedNode) -> bool:
    """A run starts a slurmd that it installs or that is meant to run, and none that the site has disabled."""
    return node.will_run or (run.check_mode and not daemons.NODE.state().exists)


def _restart_backup(run: Run) -> None:
    if daemons.CONTROLLER.state().active and run.act(f"restart {daemons.CONTROLLER.name}", interrupts=True):
        daemons.CONTROLLER.require("restart")


def _has_lost_a_gpu(run: Run, plan: Plan, member: Member) -> bool:
    """Say whether a GPU's device is gone. slurmd then starts on no files, and must not hold up the cluster."""
    if run.check_mode and not daemons.program("slurmd"):
        return False
    node, config = plan.nodes.get(member.name), copies.config_path(member)
    if node and node.is_checkable:
        return False
    cluster = copies.planned("slurm.conf", plan, config).get("ClusterName")
    lines = gres_edit_rules.Lines(copies.planned("gres.conf", plan, config, cluster))
    devices = lines.gpu_files(node.name if node else identity.node()[0])
    gone = [path for device in devices for path in device.split(",") if path and not os.path.exists(path)]
    if gone:
        run.pending.append(
            f"loading Slurm's new files. slurmd keeps its earlier settings, because {gone[0]} is missing. Mend that "
            "GPU, and restart slurmd."
        )
    return bool(gone)


def _restart(run: Run, before: Watch) -> None:
    state = daemons.NODE.state()
    if not state.active:
        run.pending.append("restarting slurmd, which systemd has not started. Restart it yourself.")
    elif hazard := daemons.has_jobs() and systemd.kill_mode_hazard(state):
        run.pending.append(
            f"restarting slurmd, which would end its jobs: {hazard}. Restart it yourself once they have ended."
        )
    elif run.act(f"restart {daemons.NODE.name}, keeping its jobs", interrupts=True):
        daemons.NODE.require("restart")
        _require_to_stay(before)


def _confirm(plan: Plan, before: Watch) -> None:
    if versions.parse(daemons.version()) < default_rules.FIRST_THAT_RECONFIGURES_ALL:  # it reads them, or dies
        _require_to_stay(before)
        return

    def has_ended() -> bool:
        instances = [one.instance for one in daemons.daemons(daemons.NODE)]
        return before.instance not in instances or "reconfigure failed" in _log(before)

    if not commands.wait_until(has_ended, _NUDGE_SECONDS if plan.is_up else 0, 0.3):
        with suppress(ProcessLookupError):
            os.kill(before.pid, signal.SIGHUP)
        if not commands.wait_until(has_ended, _SECONDS, 0.5):
            raise GpufleetError(f"slurmd has not reloaded within {_SECONDS} s.\n{_complaints(before)}")
    running = daemons.daemons(daemons.NODE)
    if before.instance in [one.instance for one in running]:
        raise GpufleetError(f"slurmd rejects the new files.\n{_complaints(before)}")
    if [one.pid for one in running] in ([], [before.pid]):  # with -D it takes its own place, and then reads them
        _require_to_stay(before)


def _require_to_stay(before: Watch) -> None:
    def has_stopped() -> bool:
        # systemctl returns before the unit's process has become slurmd, and a site's wrapper script can take seconds.
        return not daemons.NODE.state().pid and not daemons.is_running(daemons.NODE)

    if commands.wait_until(has_stopped, _SETTLING_SECONDS, 0.3):
        raise GpufleetError(f"slurmd stopped when it loaded the new files.\n{_complaints(before)}")


def _log(before: Watch) -> str:
    texts = [daemons.NODE.log(before.since)]
    for path, offset in before.logs.items():
        with suppress(OSError), open(path, "rb") as handle:
            handle.seek(offset)
            texts.append(handle.read().decode(errors="replace"))
    return "\n".join(texts)


def _complaints(before: Watch) -> str:
    lines = [line for line in _log(before).splitlines() if re.search("error|fatal", line)]
    return "\n".join(list(dict.fromkeys(lines))[-6:]) or "Its log gives no cause."
