"""Decides how much of the role's change to Slurm's files can be undone under the present jobs."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from copy import copy
from typing import NamedTuple

from .. import default_rules
from ..conf import edit_rules, slurm_text, value_rules
from ..conf.document_text import Document
from ..job_mode import hook_rules, mode_rules
from . import harm_rules, topology_undo_rules
from .draft_rules import Documents, Draft, listed
from .standing_rules import Standing

Texts = Mapping[str, "str | None"]  # by path; None for a file that goes
_OUR_PLUGIN = re.compile(rf"^[ \t]*optional {re.escape(default_rules.SPANK_PLUGIN)}[ \t]*\r?\n?", re.M)
_OF_THE_LAYOUT = re.compile(r"gres|gpu|topology|suspendexc|slurmctldparameters", re.I)


class Outcome(NamedTuple):
    is_complete: bool  # nothing is left for a later run
    is_restored: bool = False  # the nodes, partitions and GPUs are as the site had them
    leaving: Collection[str] = ()  # the nodes that the role had added
    deleted: Collection[str] = ()


def draw_up(
    draft: Draft,
    undone: Texts | None,
    queue: harm_rules.Queue,
    nodes: Mapping[str, Standing],
    in_play: Collection[str],
    *,
    waits: bool,
) -> Outcome:
    """Edit the draft. Without `undone`, the files as they were before us, only the compute modes go."""
    without_modes = copy(draft)
    without_modes.pending = []
    hook_rules.turn_off(without_modes, {name: host.has_job_modes for name, host in nodes.items()})
    modes_stay = without_modes.pending
    if asking := [job.id for job in queue.jobs if mode_rules.FEATURE in job.features]:
        modes_stay.append(
            "taking out the features for compute modes. Run again once no job asks for one. These jobs do: "
            f"{', '.join(asking[:5])}"
        )
    draft.pending += modes_stay
    if undone is None:
        _without_modes(draft, without_modes.main)
        return Outcome(is_complete=not modes_stay)
    target = _documents(draft, undone)
    leaving = sorted(draft.main.nodes.keys() - target.main.nodes.keys())
    objections = harm_rules.objections(draft.main, target.main, draft.running, queue, leaving, waits=waits)
    if outside := [name for name in leaving if name not in in_play]:
        objections.append(
            f"{listed(outside)} would leave Slurm, and is not in the play (add it to --limit, or if it is dead, use "
            "retire.yml)"
        )
    if reason := topology_undo_rules.obstacle(draft, target.main, undone):
        objections.append(reason)
    stack = draft.main.get("PlugStackConfig") or draft.beside("plugstack.conf")
    if queue.jobs and default_rules.PYXIS_PLUGIN in (draft.read(stack) or ""):  # they would run on the bare host
        objections.append("the queue has jobs, which may need Pyxis")
    if objections:
        draft.pending.append(
            "taking out the GPUs, nodes and partitions that gpufleet gave Slurm. Run again once nothing is in the "
            f"way. For now, {'; '.join(objections)}."
        )
    is_restored = not (objections or modes_stay)
    unsafe = _unsafe(draft, target) if queue.jobs else set()
    if unsafe:
        names = sorted(_spelled(name, *draft.original, *target) for name in unsafe)
        draft.pending.append(
            f"putting back {', '.join(names)}. That change is unsafe while Slurm has jobs. Run again once the queue is "
            "empty."
        )
    if not is_restored:
        _without_modes(draft, without_modes.main)
        draft.main = _with_values_of(draft.main, target.main, _free(draft.main, target.main) - unsafe)
        return Outcome(is_complete=False)
    staying = [name for name, host in nodes.items() if host.is_configless and name not in leaving]
    kept = unsafe | _needed_by_configless(draft, target.main, staying)
    draft.other_texts = {path: text for path, text in undone.items() if text is not None}
    draft.main = _with_values_of(target.main, draft.main, kept)
    draft.gres, draft.cgroup = target.gres, _with_values_of(target.cgroup, draft.cgroup, kept)
    draft.other_texts |= {**draft.main.texts, **draft.cgroup.texts}
    deleted = [path for path, text in undone.items() if text is None and not draft.other_texts.get(path)]
    return Outcome(not unsafe, is_restored=True, leaving=leaving, deleted=deleted)


def _documents(draft: Draft, undone: Texts) -> Documents:
    texts = {path: text or "" for path, text in undone.items()}
    return Documents(*(document.with_texts(texts) for document in draft.original))


def _without_modes(draft: Draft, main: Document) -> None:
    draft.main = main
    path = main.get("PlugStackConfig") or draft.beside("plugstack.conf")
    if text := draft.read(path):
        draft.other_texts[path] = _OUR_PLUGIN.sub("", text)


def _differing(one: Document, other: Document) -> set[str]:
    return {name for name in {*one.definitions, *other.definitions} if one.values(name) != other.values(name)}


def _unsafe(draft: Draft, target: Documents) -> set[str]:
    return (_differing(draft.main, target.main) | _differing(draft.cgroup, target.cgroup)) & default_rules.UNSAFE


def _free(main: Document, target: Document) -> set[str]:
    """List the settings that can go back by themselves, while the nodes, their GPUs or the epilog stay."""
    return {
        name
        for name in _differing(main, target) - {key.lower() for key in default_rules.HOOKS}
        if max(len(main.values(name)), len(target.values(name))) == 1
        and not _OF_THE_LAYOUT.search(f"{name} {main.get(name) if name.endswith('tres') else ''}")
    }


def _needed_by_configless(draft: Draft, target: Document, nodes: list[str]) -> set[str]:
    was_on, will_be = (
        value_rules.has(one.get("SlurmctldParameters"), "enable_configless") for one in (draft.main, target)
    )
    if not (nodes and was_on) or will_be:
        return set()
    draft.warnings.append(
        f"SlurmctldParameters stays, since {listed(nodes)} gets its files from Slurm's controller by enable_configless."
    )
    return {"slurmctldparameters"}


def _with_values_of(document: Document, source: Document, names: Collection[str]) -> Document:
    wanted = {
        _spelled(name, source, document): source.get(name) if source.values(name) else None
        for name in sorted(_differing(document, source).intersection(names))
    }
    return edit_rules.apply(document, wanted, replace=wanted)


def _spelled(name: str, *documents: Document) -> str:
    for document in documents:
        for entry in document.entries:
            if entry.statement.kind == name:
                return slurm_text.copied(document.texts[entry.path], entry.statement, {}).partition("=")[0]
    return name
