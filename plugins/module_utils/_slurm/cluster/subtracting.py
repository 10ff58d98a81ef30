"""A host's part in a change that takes something out of Slurm's files, as retire.yml and remove.yml make."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..._base import commands, node_lock, versions
from ..._base.errors import GpufleetError
from ..._base.run import Run
from ..._base.versions import Version
from ..._system import units
from .. import client, copies, daemons, identity
from ..conf.document_text import Document
from ..conf.host_list_text import without_names
from ..job_mode import switching
from . import controller, harm_rules, queue, state
from . import member as delivery
from .draft_rules import listed
from .member_rules import Member
from .plan_rules import Findings, Plan
from .standing_rules import Standing

AS_A_BYSTANDER = Findings(shared=[], slurmd=None, runs_slurmctld=False)
_STOP_SECONDS = 10


def describe(member: Member) -> dict[str, Standing]:
    config, is_node = copies.config_path(member), member.is_node or daemons.runs_as_node()
    node, is_defined = "", False
    if is_node and daemons.program("slurmd"):
        identity.require_one_node()
        node, main = identity.node()
        is_defined = node in main.nodes
    standing = Standing(
        address=member.address,
        is_reached=True,
        node=node,
        is_defined=is_defined,
        is_configless=daemons.has_config_server() or (daemons.runs_as_node() and not os.path.exists(config)),
        has_job_modes=switching.is_any_set(),
        copies={name: digest.meaning for name, digest in copies.survey(config).items()},
        holder=node_lock.load() or {},
    )
    return {"standing": standing}


def release() -> Version:
    return versions.parse(daemons.version())


def give(run: Run, plan: Plan, member: Member, found: Findings, own: Mapping[str, str]) -> None:
    """Give a host the files that change or that it is behind with. For those in `own`, it gets that text."""
    if member.is_controller:
        return
    config = copies.config_path(member)
    have = copies.survey(config, [*plan.texts, *own])

    def is_due(name: str, text: str) -> bool:
        is_behind = have[name].meaning != copies.digest(text).meaning and have[name].meaning in plan.known
        return is_behind or text != plan.before[name]

    texts = {
        name: text for name, text in plan.texts.items() if name in found.shared or (name in have and is_due(name, text))
    }
    own = {name: text for name, text in own.items() if name not in found.shared}
    tailored = replace(
        plan,
        texts={**texts, **own},
        before={**plan.before, **{name: copies.read(copies.path_of(name, config)) for name in own}},
        private={**dict.fromkeys(own), **plan.private},
        known=[*plan.known, *(have[name].meaning for name in own if name in have)],
        companions=[name for name in (*plan.companions, "gres.conf") if name not in own],
    )
    delivery.write(run, tailored, replace(member, is_in_play=False), found)  # and so it gets no key


def stop_slurmd(run: Run) -> None:
    """Stop and disable the slurmd of a node that Slurm no longer has."""
    if not run.check_mode and (jobs := daemons.local_jobs()):
        run.pending.append(f"stopping slurmd. Run again once these jobs have no processes left here: {', '.join(jobs)}")
        return
    is_the_units = daemons.NODE.state().active
    units.take_down(run, daemons.NODE.name)
    seconds = _STOP_SECONDS if is_the_units else 0
    is_coming = run.check_mode and is_the_units
    if not (is_coming or commands.wait_until(lambda: not daemons.is_running(daemons.NODE), seconds, 0.3)):
        run.pending.append("stopping slurmd, which systemd has not started. Stop it yourself.")


def apply(run: Run, plan: Plan, leaving: list[str]) -> dict[str, Any]:
    """Have the controller take the files, unless a job has come since the plan that they would harm."""
    try:
        if plan.is_up and not run.check_mode:
            _refuse_harm(plan, leaving)
    except GpufleetError as error:
        return {"is_up": False, "rejection": str(error)}
    return controller.apply(run, plan)


def _refuse_harm(plan: Plan, leaving: list[str]) -> None:
    found = Document(plan.config, lambda path: plan.before.get(copies.name_of(path, plan.config)))
    planned, running = copies.planned("slurm.conf", plan, plan.config), state.running(plan.config)
    if not running.is_up:
        raise GpufleetError("slurmctld has stopped during the run, so its jobs are not known. Start it, and run again.")
    if lines := harm_rules.objections(found, planned, running, queue.read(plan.config), leaving, waits=False):
        raise GpufleetError(
            f"New work arrived during the run, so slurmctld was not given the new files: {lines[0]}. Run again."
        )
    if "keeppartinfo" in planned.get("ReconfigFlags").lower():
        _leave_partitions(plan.config, found, planned)


def _leave_partitions(config: str, found: Document, planned: Document) -> None:
    """Take the nodes out of the live partitions, which this flag carries over, and which must name no unknown node."""
    gone = found.nodes.keys() - planned.nodes.keys()
    for name, live in client.partitions(config).items():
        stated = found.partitions[name].values.get("nodes", "") if name in found.partitions else ""
        follows = stated.upper() == "ALL" or live.get("NodeSets", "(null)") != "(null)"
        if not follows and (left := without_names(live["Nodes"], gone)) != live["Nodes"]:
            client.require(config, "scontrol", "update", f"PartitionName={name}", f"Nodes={left}")


def verify(run: Run, plan: Plan, in_play: set[str]) -> None:
    """End the change, and resume the nodes that Slurm has drained for reporting their GPUs in the midst of it."""
    serving = state.load().in_service
    controller.verify(run, plan, in_play)
    nodes = client.nodes(plan.config)
    drained = [name for name in serving if nodes.get(name, {}).get("Reason", "").startswith("gres/")]
    if invalid := [name for name in drained if "INVALID" in nodes[name]["State"]]:
        run.pending.append(
            f"resuming {listed(invalid)}, whose GPUs differ from those in Slurm's files. See `sinfo -R`, and correct "
            "the files or mend the GPUs."
        )
    if (names := [name for name in drained if name not in invalid]) and run.act(f"resume {listed(names)}"):
        client.require(plan.config, "scontrol", "update", f"NodeName={','.join(names)}", "State=RESUME")
