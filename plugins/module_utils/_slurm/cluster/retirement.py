"""Takes nodes out of the cluster for good: the plan, each host's files, and the end of it."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping
from typing import Any

from ..._base import files, record
from ..._base.errors import GpufleetError
from ..._base.run import Run
from ..._editors import hostlist
from .. import client, copies, daemons, release_rules, running_rules
from ..conf import edited_files, node_removal_rules
from . import harm_rules, planning, queue, recorded, retired, retirement_rules, state, subtracting
from .draft_rules import Draft, listed
from .member_rules import Member
from .plan_rules import Activation, Findings, Plan
from .retirement_rules import UNCHANGED
from .standing_rules import Standing, by_node


def plan(
    run: Run, names: list[str], hosts: dict[str, Standing], controller: str, config: str, *, waits: bool
) -> dict[str, Any]:
    """Plan on the controller. With `waits` the nodes' jobs are yet to end; without, a node that has one stays."""
    config = config or daemons.config_path(daemons.CONTROLLER)
    running = state.running(config)
    if not running.is_up:
        raise GpufleetError(
            f"slurmctld does not answer a command that reads {config}, so the jobs are not known. {UNCHANGED} Start "
            "slurmctld, and run again."
        )
    work = queue.read(config)
    version = release_rules.oldest([daemons.version(), *(node.get("Version") for node in running.nodes.values())])
    with edited_files.opened(Run(check_mode=True)) as group:
        draft = Draft(group.read, config, version, running, allows_unsafe=False)
        found = draft.main
        asked = retirement_rules.resolve(names, hosts, found, running, retired.load())
        retirement_rules.check(asked, found, running, controller)
        busy = work.jobs_on(asked)
        leaving = {node: host for node, host in asked.items() if waits or node not in busy}
        texts = node_removal_rules.edited_texts(group.read, config, leaving, subtracting.release())
        draft.main, draft.gres = found.with_texts(texts), draft.gres.with_texts(texts)
        draft.other_texts = texts
        _refuse_harm(draft, work, leaving, waits=waits)
        staying = {name: host for name, host in hosts.items() if name not in leaving.values()}
        least = _activation(draft, leaving, staying)
        made = planning.of_edit(run, draft, [*hosts, *by_node(hosts), *asked], [], least)
    _keep_exclusions(made, leaving)
    if made.has_work:
        files.check_replaceable(retired.PATH, 0)
    run.digest.notices += retirement_rules.remarks(found, draft.main)
    present = [node for node in leaving if node in found.nodes or node in running.nodes]
    reported = {name: node for name, node in running.nodes.items() if name in leaving and "Version" in node}
    responding = [name for name, node in reported.items() if running_rules.is_responding(node)]
    return {
        "plan": made,
        "asked": asked,
        "leaving": leaving,
        "present": present,
        "busy": busy,
        "responding": responding,
    }


def _refuse_harm(draft: Draft, work: harm_rules.Queue, leaving: Collection[str], *, waits: bool) -> None:
    lines = harm_rules.objections(draft.original.main, draft.main, draft.running, work, leaving, waits=waits)
    if lines := [*lines, *retirement_rules.of_block_size(draft, work)]:
        raise GpufleetError(
            f"Retiring {listed(list(leaving))} would do harm: {'; '.join(lines)}. {UNCHANGED} Change those jobs or "
            "reservations with `scontrol update`, or let them end, and run again."
        )


def _activation(draft: Draft, leaving: Collection[str], staying: Mapping[str, Standing]) -> Activation:
    """Have the daemons load the files where they still have a node, or where a host has missed an earlier run."""
    known = set(state.load().digests)
    wanted = {copies.name_of(path, draft.path): copies.digest(text).meaning for path, text in draft.texts.items()}
    is_behind = any(
        meaning in known and meaning != wanted.get(name, meaning)
        for host in staying.values()
        for name, meaning in ({} if host.is_configless else host.copies).items()
    )
    static = {*draft.original.main.nodes, *draft.running.nodes} - {*draft.running.dynamic_nodes}
    return retirement_rules.activation(draft.version) if is_behind or static & {*leaving} else Activation.NONE


def _keep_exclusions(made: Plan, leaving: Collection[str]) -> None:
    """Leave the nodes out of a SuspendExcNodes that was set with scontrol, and is set again."""
    settings = made.kept.get("settings", {})
    if "SuspendExcNodes" in settings:
        settings["SuspendExcNodes"] = node_removal_rules.exclusions_without(settings["SuspendExcNodes"], leaving)


def note(run: Run, leaving: dict[str, str]) -> None:
    if leaving and not run.check_mode:
        retired.add(leaving)


def write(run: Run, plan: Plan, member: Member, found: Findings, leaving: list[str]) -> None:
    """Give a host its files. One that spells them its own way, or has its own gres.conf, loses only the names."""
    config, own = copies.config_path(member), {}
    try:
        texts = node_removal_rules.edited_texts(copies.read, config, leaving, subtracting.release())
    except GpufleetError:  # a copy that cannot be edited is not the controller's, and is reported as that
        texts = {}
    for path, text in texts.items():
        name, meaning = copies.name_of(path, config), copies.digest(text).meaning
        is_own = name == "gres.conf" and copies.digest(copies.read(path) or "").meaning not in plan.known
        if is_own or meaning == copies.digest(plan.texts.get(name, "")).meaning:
            own[name] = text
    subtracting.give(run, plan, member, found, own)


def leave(run: Run, plan: Plan, member: Member, leaving: list[str]) -> None:
    """Stop a retired host's slurmd, and give it the files, so that it no longer takes itself for a node."""
    subtracting.stop_slurmd(run)
    try:
        write(run, plan, member, subtracting.AS_A_BYSTANDER, leaving)
    except GpufleetError as error:
        run.warnings.append(
            f"This retired host keeps its earlier copy of Slurm's files, which it no longer needs. {error}"
        )


def finish(run: Run, plan: Plan, leaving: list[str]) -> None:
    """Delete the dynamic nodes, and see that Slurm has none of the nodes any more."""
    dynamic = [name for name in state.running(plan.config).dynamic_nodes if name in leaving]
    if dynamic and run.act(f"delete the dynamic node {listed(dynamic)}"):
        client.require(plan.config, "scontrol", "delete", f"NodeName={hostlist.fold(hostlist.in_order(dynamic))}")
    if run.check_mode:
        return
    if left := [name for name in client.nodes(plan.config) if name in leaving]:
        raise GpufleetError(f"Slurm still has {listed(left)}. See `journalctl -u slurmctld`, and run again.")
    _make_it_the_sites_own(plan.config, leaving)


def _make_it_the_sites_own(config: str, leaving: Collection[str]) -> None:
    """Take the nodes out of what the record says was there before us, since remove.yml is not to undo this."""
    noted = {copies.path_of(name, config): entry for name, entry in recorded.entries(config).items()}
    earlier = {path: entry.get("earlier") for path, entry in noted.items()}
    try:
        texts = node_removal_rules.edited_texts(
            lambda path: earlier[path] if path in earlier else copies.read(path), config, leaving, subtracting.release()
        )
    except GpufleetError:  # the earlier files no longer go together, which remove.yml has to find for itself
        return
    if not (texts := {path: text for path, text in texts.items() if path in noted}):
        return
    with files.locked(os.path.dirname(record.PATH)):
        kept = []
        for entry in record.load()["entries"]:
            if entry["kind"] == "file" and entry["name"] in texts:
                entry["earlier"] = texts[entry["name"]]
                if entry["earlier"] == entry.get("written") and not entry.get("is_tangled"):
                    continue
            kept.append(entry)
        record.replace(kept)
