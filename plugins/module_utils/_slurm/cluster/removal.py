"""Undoes the role slurm_gpu. Every host needs the same files, so the controller's decide."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ..._base import entry_rules, files
from ..._base.errors import GpufleetError
from ..._base.run import Run
from .. import client, copies, daemons, default_rules, release_rules, running_rules
from ..conf import edited_files, node_removal_rules
from ..conf.document_text import Document
from ..default_rules import SENT_HOOKS
from . import (
    drift_rules,
    harm_rules,
    planning,
    queue,
    recorded,
    rehearsal,
    reloading,
    removal_rules,
    retired,
    retirement_rules,
    state,
    subtracting,
)
from . import member as delivery
from .draft_rules import Draft
from .member_rules import Member
from .plan_rules import Activation, Findings, Plan
from .removal_rules import Outcome, Texts
from .standing_rules import Standing, by_node

_KEEPS_LAYOUT = (
    "Slurm keeps its nodes and their GPUs. Only gpufleet's prolog, epilog and plugin, and the nodes' features for "
    "compute modes, are taken out."
)


def describe(member: Member) -> dict[str, Standing]:
    config, standing = copies.config_path(member), subtracting.describe(member)["standing"]
    ours = [
        name
        for name, entry in _entries(config).items()
        if (text := copies.read(copies.path_of(name, config))) is not None
        and text in (entry.get("written"), *entry.get("replaced", ()))
        and text != entry.get("earlier")
    ]
    return {"standing": replace(standing, ours=ours)}


def _entries(config: str) -> dict[str, entry_rules.Entry]:
    """Leave out the hooks beside slurm.conf, which go only once no slurmd calls them."""
    return {name: entry for name, entry in recorded.entries(config).items() if name not in SENT_HOOKS.values()}


def plan(
    run: Run, hosts: dict[str, Standing], in_play: list[str], controller: str, config: str, *, waits: bool
) -> dict[str, Any]:
    """Plan on the controller. With `waits`, the jobs on the nodes that leave Slurm are yet to end."""
    config = config or daemons.config_path(daemons.CONTROLLER)
    noted, stored = _entries(config), state.load()
    if not (os.path.exists(config) and (noted or stored.unapplied or any(host.ours for host in hosts.values()))):
        return {"files_stay": False, "hooks_stay": False}
    running = state.running(config)
    version = release_rules.oldest([daemons.version(), *(node.get("Version") for node in running.nodes.values())])
    with edited_files.opened(Run(check_mode=True)) as group:
        draft = Draft(group.read, config, version, running, allows_unsafe=False)
        undone = _undone(noted, draft.main, running)
        nodes = {node: hosts[name] for node, name in by_node(hosts).items()}
        playing = [node for node, name in by_node(hosts).items() if name in in_play]
        left_out = _left_out(draft, hosts, in_play, controller)
        if hindrance := _hindrance(draft, undone, stored, controller, in_play):
            if any(name not in left_out for name in in_play):
                run.pending.append(
                    f"undoing the changes to Slurm's files and hooks, which the whole cluster shares. {hindrance}"
                )
            return {
                "files_stay": True,
                "hooks_stay": recorded.names_hooks(draft.main) or bool(stored.unapplied),
                "left_out": left_out,
                "has_no_answer": not running.is_up,
            }
        work = queue.read(config) if running.is_up else harm_rules.Queue()
        outcome = removal_rules.draw_up(draft, undone, work, nodes, playing, waits=waits)
        left_out = _left_out(draft, hosts, in_play, controller)
        staying = [hosts[name] for name in in_play if name not in (*left_out, controller)]
        made = _plan_of(run, draft, outcome, work, hosts, staying, waits=waits)
    if undone is None and made.has_work:
        run.warnings.append(_KEEPS_LAYOUT)
        run.digest.notices.append(_KEEPS_LAYOUT)
    leaving = {node: by_node(hosts)[node] for node in outcome.leaving}
    return {
        "plan": made,
        "is_restored": outcome.is_restored,
        "leaving": leaving,
        "busy": work.jobs_on(leaving),
        "left_out": left_out,
        "files_stay": not outcome.is_complete,
        "hooks_stay": recorded.names_hooks(draft.main),
    }


def _hindrance(
    draft: Draft, undone: Texts | None, stored: state.State, controller: str, in_play: list[str]
) -> str | None:
    is_undone = not recorded.names_hooks(draft.main) and all(draft.read(p) == t for p, t in (undone or {}).items())
    if controller not in in_play and not (is_undone and not stored.unapplied):
        return f"Run again with Slurm's controller {controller} in --limit too."
    # It may have failed on the files of a run that was cut short, and is then started.
    if not (draft.running.is_up or (is_undone and daemons.is_waiting(daemons.CONTROLLER))):
        return "slurmctld is stopped, so its jobs are not known. Start it, and run again."
    return None


def _left_out(draft: Draft, hosts: Mapping[str, Standing], in_play: list[str], controller: str) -> list[str]:
    """List the hosts in the play whose node goes, or has gone: with an earlier run, or by retire.yml."""
    were_retired, staying = retired.load(), {*draft.main.nodes, *draft.running.dynamic_nodes}
    retired_hosts = {host for node, host in were_retired.items() if node not in staying}

    def is_out(name: str, host: Standing) -> bool:
        was_a_node = host.node in were_retired or host.node in draft.original.main.nodes
        is_stale = host.is_defined and "slurm.conf" in host.ours
        return host.node not in staying and (was_a_node or is_stale or name in retired_hosts)

    return [name for name in in_play if name != controller and draft.running.is_up and is_out(name, hosts[name])]


def _plan_of(
    run: Run,
    draft: Draft,
    outcome: Outcome,
    work: harm_rules.Queue,
    hosts: Mapping[str, Standing],
    staying: list[Standing],
    *,
    waits: bool,
) -> Plan:
    found, running, stored = draft.original.main, draft.running, state.load()
    wanted = {copies.name_of(path, draft.path): text for path, text in draft.texts.items()}

    def is_behind(host: Standing, name: str) -> bool:
        text = wanted.get(name, copies.read(copies.path_of(name, draft.path)))
        return outcome.is_restored if text is None else copies.digest(text).meaning != host.copies[name]

    least = Activation.NONE
    if outcome.deleted or any(is_behind(host, name) for host in staying for name in host.ours):
        is_old = draft.version < default_rules.FIRST_THAT_RECONFIGURES_ALL
        least = Activation.RESTART if is_old else Activation.RECONFIGURE
    if outcome.leaving:
        least = max(least, retirement_rules.activation(draft.version))
    if draft.main.texts != found.texts:  # or a run that was cut short has restored them
        _refuse_untried_plugin(draft.path)
    # What the undo takes from the partitions is meant, and so is what a run that was cut short has written.
    loaded = stored.loaded_document(running, found) if stored.unapplied else None
    dropped = {*found.partitions, *(loaded.partitions if loaded else ())} - draft.main.partitions.keys()
    draft.running = replace(
        running,
        jobs=() if stored.unapplied else running.jobs,
        partitions={name: live for name, live in running.partitions.items() if name not in dropped},
    )
    known = [host.copies[name] for host in hosts.values() for name in host.ours]
    made = planning.of_edit(run, draft, [*hosts, *by_node(hosts)], known, least)
    lines = harm_rules.objections(found, draft.main, running, work, outcome.leaving, waits=waits)
    if made.has_work and lines:
        raise GpufleetError(
            f"{draft.path} has an edit that is not in effect yet, and would do harm: {'; '.join(lines)}. Undo that "
            "edit, or run again once those jobs and reservations are gone."
        )
    for path in outcome.deleted:
        made.texts.pop(name := copies.name_of(path, draft.path), None)
        made.companions = [other for other in made.companions if other != name]
    return made


def _refuse_untried_plugin(config: str) -> None:
    settings = client.settings(config) if client.is_up(config) else {}
    is_edited = running_rules.other_hash(settings)
    if is_edited and (plugin := drift_rules.untried_plugin(Document(config, copies.read), settings)):
        raise GpufleetError(
            f"{config} names {plugin}, so a restart of slurmctld may fail. Have Slurm load that edit yourself, or undo "
            "it."
        )


def _undone(noted: Mapping[str, entry_rules.Entry], main: Document, running: running_rules.Running) -> Texts | None:
    """Give the files without our edits, or None for a cluster that the role set up or whose edits are tangled."""
    present = {name: copies.read(copies.path_of(name, main.path)) for name in noted}
    texts = {
        name: text if text is None else entry_rules.text_without(noted[name], text) for name, text in present.items()
    }
    is_tangled = any(text is entry_rules.TANGLED for text in texts.values())
    if is_tangled or texts.get("slurm.conf", "") is None or any(_has_new_gres(texts[n], noted[n]) for n in texts):
        return None
    by_path = {copies.path_of(name, main.path): text for name, text in texts.items() if present[name] is not None}
    linked = {path: "" for path, text in by_path.items() if text is None and os.path.islink(path)}
    return _without_the_gone({**by_path, **linked}, main.path, {*main.nodes, *running.dynamic_nodes})


def _without_the_gone(texts: Texts, config: str, nodes: set[str]) -> dict[str, str | None]:
    """Keep out of the earlier files the nodes that have been retired since."""

    def read(path: str) -> str | None:
        return texts[path] if path in texts else copies.read(path)

    gone = {*Document(config, read).nodes, *retired.load()} - nodes
    edited = node_removal_rules.edited_texts(read, config, gone, subtracting.release())
    return {path: edited.get(path, text) for path, text in texts.items()}


def _has_new_gres(text: str | None, entry: entry_rules.Entry) -> bool:
    """Say whether the site has added GPU settings since, which may build on ours."""
    added = set((text or "").splitlines()) - set(entry.get("earlier", "").splitlines())
    return any(re.match("[^#]*(gres|gpu:)", line, re.I) for line in added)


def check(plan: Plan, member: Member, *, is_restored: bool) -> dict[str, Findings]:
    """Refuse a plan that this host cannot take, also for the files that are its own."""
    findings = rehearsal.check_host(plan, member)
    config = copies.config_path(member)
    for name, text in _own_texts(plan, member, is_restored=is_restored).items():
        if name not in findings["found"].shared:
            files.check_replaceable(copies.path_of(name, config), len(text or ""))
    return findings


def write(run: Run, plan: Plan, member: Member, found: Findings, *, is_restored: bool) -> None:
    """Give a host the planned files, or its own of before, and delete those that were ours alone."""
    own, config = _own_texts(plan, member, is_restored=is_restored), copies.config_path(member)
    subtracting.give(run, plan, member, found, {name: text for name, text in own.items() if text is not None})
    deleted = {copies.path_of(name, config): None for name, text in own.items() if text is None}
    if not run.check_mode:
        delivery.keep_earlier(plan.change, deleted)
    with edited_files.opened(run) as group:
        for path in deleted:
            group.remove(path)


def _own_texts(plan: Plan, member: Member, *, is_restored: bool) -> dict[str, str | None]:
    """Give this host's files that are to differ from the controller's, by name. None is for one that goes."""
    config = copies.config_path(member)
    if not (is_restored and os.path.exists(config)):
        return {}
    noted = {copies.path_of(name, config): entry for name, entry in _entries(config).items()}
    present = {path: text for path in noted if (text := copies.read(path)) is not None}
    texts = {path: entry_rules.text_without(noted[path], text) for path, text in present.items()}
    texts = {path: text for path, text in texts.items() if text is not entry_rules.TANGLED}
    with suppress(GpufleetError):  # its earlier files may never have made a whole
        texts = _without_the_gone(texts, config, set(copies.planned("slurm.conf", plan, config).nodes))
    own: dict[str, str | None] = {}
    for path, text in texts.items():
        name = copies.name_of(path, config)
        if text is None:
            if name not in plan.texts and not os.path.islink(path):
                own[name] = None
        elif not member.is_controller and _is_its_own(plan, name, present[path], text):
            own[name] = text
    return own


def _is_its_own(plan: Plan, name: str, present: str, earlier: str) -> bool:
    """Say whether a host's earlier text comes back: its spelling of the controller's, or a file that may differ."""
    meaning = copies.digest(earlier).meaning
    if name not in plan.texts or meaning == copies.digest(plan.texts[name]).meaning:
        return True
    is_edited_here = copies.digest(present).meaning not in plan.known
    return is_edited_here or (name in ("gres.conf", *plan.companions) and meaning not in plan.known)


def reload(run: Run, plan: Plan, member: Member, found: Findings, *, is_restored: bool) -> dict[str, str]:
    """Have the daemons take the files. A host that could not write them rejects them, so that all go back."""
    if not run.check_mode and not member.is_controller:
        write(trial := Run(check_mode=True), plan, member, found, is_restored=is_restored)
        if trial.actions:
            return {"rejection": f"{member.name} could not {trial.actions[0]}."}
    result = reloading.reload(run, plan, member, found)
    if run.pending and not run.check_mode:
        recorded.note_unloaded()
    return result


def leave(run: Run, member: Member, plan: Plan | None = None, *, is_restored: bool = False) -> None:
    """Stop the slurmd of a node that the site's files never had, or that is retired."""
    subtracting.stop_slurmd(run)
    if plan:
        write(run, plan, member, subtracting.AS_A_BYSTANDER, is_restored=is_restored)
