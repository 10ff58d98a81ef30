"""Carries out a plan on the controller: commit, apply, and then verify or recover."""

from __future__ import annotations

import shutil
import time
from collections.abc import Mapping, Sequence
from typing import Any

from ..._base import commands, files
from ..._base.errors import GpufleetError
from ..._base.run import Run
from ..._editors import hostlist
from .. import client, copies, daemons, keys, running_rules
from ..conf import gres_rules
from ..conf.document_text import Document
from . import live_rules, member, state
from .draft_rules import listed
from .plan_rules import Activation, Findings, Kept, Plan, PlannedNode

_KEPT_DIGESTS = 1000
_SECONDS = 90
_UNLISTED: Mapping[str, str] = {"State": "UNKNOWN to slurmctld, which has stopped or cannot resolve the name"}


def commit(run: Run, plan: Plan, findings: list[Findings]) -> None:
    """Write the controller's files, after noting what a later run needs to finish the change."""
    running = state.running(plan.config)
    _require_plan_holds(plan, running, findings)
    stored = state.load()
    if running.is_up and not run.check_mode:
        stored.note_loaded(plan.config)
    if plan.activation:
        in_service = [name for name, node in running.nodes.items() if "Reason" not in node]
        corrected = [node.name for node in plan.nodes.values() if node.is_corrected]
        stored.in_service = sorted({*stored.in_service, *in_service, *corrected})
    stored.in_service = sorted({*stored.in_service, *stored.missed})
    stored.joining = sorted({*stored.joining, *(node.name for node in plan.nodes.values() if node.is_arriving)})
    stored.digests = plan.known[-_KEPT_DIGESTS:]
    stored.change = plan.change
    stored.kept = plan.kept
    stored.owe(plan.activation)
    stored.save(run)
    run.backup = plan.backs_up
    member.save(run, plan, [*plan.texts, *plan.deleted], plan.config)
    if keys.is_to_be_made(plan.key) and daemons.version():  # in a preview, the package may yet bring one
        keys.make(run, plan.key)
    if plan.is_new and not run.check_mode:
        main = Document(plan.config, copies.read)
        folder = main.get("StateSaveLocation", "/var/spool")
        files.make_directory(folder)
        if not files.names_in(folder):
            shutil.chown(folder, main.get("SlurmUser", "root"))


def _require_plan_holds(plan: Plan, running: running_rules.Running, findings: Sequence[Findings]) -> None:
    if any(copies.read(copies.path_of(name, plan.config)) != text for name, text in plan.before.items()):
        raise GpufleetError(
            f"{plan.config} or a file beside it was edited during the run, so none of Slurm's files was changed. Run "
            "again."
        )
    if plan.needs_idle and not running.is_idle:
        raise GpufleetError("A job arrived during the run, so none of Slurm's files was changed. Run again.")
    if plan.activation and running.is_up and not any(found.runs_slurmctld for found in findings):
        raise GpufleetError(
            "Slurm's backup controller is in charge, and the run does not reach its host, so none of Slurm's files "
            "was changed. List that host in slurm_controllers, or start slurmctld on the first host of that group."
        )


def apply(run: Run, plan: Plan) -> dict[str, Any]:
    """Have the controller take the files. The result has `rejection` if it does not."""
    starts = plan.is_new or (not plan.is_up and daemons.is_waiting(daemons.CONTROLLER))
    try:
        if starts or (plan.activation and plan.is_up):
            _activate(run, plan, starts=starts)
        elif plan.activation:
            run.pending.append(
                "loading Slurm's new files. slurmctld is stopped, and loads them when you next start it."
            )
    except GpufleetError as error:
        return {"is_up": False, "rejection": str(error)}
    new = [node.name for node in plan.nodes.values() if node.is_arriving]
    if new and (starts or plan.is_up):
        run.act(f"drain {listed(new)}, so that no job goes there before the checks have passed", interrupts=True)
        hold(run, plan)
    return {"is_up": starts or plan.is_up}


def _activate(run: Run, plan: Plan, *, starts: bool) -> None:
    verb = "start" if starts else plan.activation.name.lower()
    unit = daemons.CONTROLLER
    since = time.time()
    if verb == "restart" and not daemons.is_running(unit):  # a backup is in charge, which its own host restarts
        return
    if not run.act(
        "reconfigure Slurm, keeping its jobs" if verb == "reconfigure" else f"{verb} {unit.name}", interrupts=True
    ):
        return
    is_local = verb != "reconfigure" or daemons.is_running(unit)
    if verb == "reconfigure":
        result = client.run(plan.config, "scontrol", "reconfigure", timeout=300)
        worked = result.ok
        said = result.tail(3)
    else:
        worked = unit.control(verb)
        said = ""

    def has_ended() -> bool:
        return client.answers(plan.config) or (is_local and not daemons.is_running(unit))

    if not (worked and commands.wait_until(has_ended, _SECONDS, 0.2) and client.answers(plan.config)):
        raise GpufleetError(f"slurmctld rejects the new files. {said}\n{unit.log(since)}")
    _set_again(run, plan.kept, plan.config)  # at once, or power saving could stop a node that was excluded from it


def _set_again(run: Run, kept: Kept, config: str) -> None:
    if not kept:
        return
    for arguments in live_rules.updates(kept, state.running(config)):
        if not (result := client.run(config, "scontrol", "update", *arguments)).ok:
            line = (
                "restoring a value that was set with scontrol before Slurm loaded its new files. Set it again "
                f"yourself, because `scontrol update {' '.join(arguments)}` failed: {result.tail(1)}"
            )
            run.pending.append(line)


def hold(run: Run, plan: Plan) -> None:
    """Drain the new nodes. Their slurmd has not started, so no job can have gone there.

    It is a step too, for a run that finishes another's change, and for a backup controller that restarts later.
    """
    if run.check_mode or not client.answers(plan.config):
        return
    nodes = client.nodes(plan.config)
    names = [name for name in state.load().joining if name in nodes and _is_ours_to_set(nodes[name])]
    if names:
        reason = f"Reason={running_rules.JOINING}not checked yet"
        client.require(plan.config, "scontrol", "update", f"NodeName={hostlist.fold(names)}", "State=DRAIN", reason)


def _is_ours_to_set(node: Mapping[str, str]) -> bool:
    return "Reason" not in node or running_rules.is_out_by_slurm(node)


def recover(run: Run, plan: Plan) -> None:
    """Restore the controller's earlier files and have it load them, after a daemon has rejected the new ones."""
    member.put_back(run, plan.change)
    if plan.is_up and plan.activation:
        has_died = not daemons.is_running(daemons.CONTROLLER) and not client.answers(plan.config)
        _activate(run, plan, starts=has_died)
    stored = state.load()
    stored.end_change()
    stored.joining = [name for name in stored.joining if name in Document(plan.config, copies.read).nodes]
    stored.save(run)


def verify(run: Run, plan: Plan, in_play: set[str]) -> None:
    """Wait for the nodes to come into service, and resume those that Slurm drained for reporting too early."""
    if not commands.wait_until(lambda: client.answers(plan.config), _SECONDS, 0.3):
        raise GpufleetError(
            "Slurm has the new files, but slurmctld does not answer. See `journalctl -u slurmctld` on Slurm's "
            "controller."
        )
    stored = state.load()
    if plan.activation is Activation.RESTART and not daemons.is_running(daemons.CONTROLLER):
        _set_again(run, plan.kept, plan.config)  # the backup has only now restarted
    stored.kept = {}
    stored.note_loaded(plan.config)
    stored.save(run)
    expected = {node.name: node for host, node in plan.nodes.items() if host in in_play and node.will_run}
    joining = [name for name in stored.joining if name in expected]
    _await_nodes(run, plan.config, [name for name in stored.in_service if name in expected], joining, expected)
    done = {node.name for host, node in plan.nodes.items() if host in in_play}
    lost = sorted({node.name for node in plan.nodes.values()} & {*stored.in_service} - done)
    if lost:
        run.pending.append(
            f"finishing the change to Slurm on {listed(lost)}, which dropped out of the run. Slurm may have drained "
            "those nodes. Run again with them."
        )
    stored.missed = sorted({*stored.missed, *lost} - done)
    stored.end_change()
    stored.joining = [name for name in stored.joining if name not in done]
    stored.save(run)


def _await_nodes(
    run: Run, config: str, serving: Sequence[str], joining: Sequence[str], expected: Mapping[str, PlannedNode]
) -> None:
    faults: dict[str, str] = {}

    def has_settled() -> bool:
        nodes = dict.fromkeys((*serving, *joining), _UNLISTED) | client.nodes(config)
        drained = [
            name
            for name in serving
            if nodes[name].get("Reason", "").startswith("gres/")
            and "INVALID" not in nodes[name]["State"]
            and name not in joining
        ]
        if drained and run.act(f"resume {listed(drained)}"):
            client.require(config, "scontrol", "update", f"NodeName={','.join(drained)}", "State=RESUME")
        faults.clear()
        for name in (*serving, *joining):
            if fault := _fault(nodes[name], expected[name].gpus):
                faults[name] = fault
        return not faults

    if not commands.wait_until(has_settled, _SECONDS, 0.3):
        name = next(iter(faults))
        raise GpufleetError(
            f"Slurm has the new files, but {listed(list(faults))} did not come into service. {name}: {faults[name]}. "
            f"See `journalctl -u slurmd` on {name}."
        )


def _fault(node: Mapping[str, str], gpus: int) -> str | None:
    is_joining, is_invalid = running_rules.is_joining(node), "INVALID" in node["State"]
    if not (is_joining or is_invalid or _is_ours_to_set(node)):
        return None  # someone else has drained it meanwhile
    has_reported = running_rules.is_responding(node) and "Version" in node
    if is_invalid or not has_reported or ("Reason" in node and not is_joining):
        return f"{node['State']} {node.get('Reason', '')}".strip()
    return None if gres_rules.gpu_count(node["Gres"]) == gpus else f"it has Gres={node['Gres']}"
