"""Takes our topology out again, for a prune and for remove.yml, where that costs no node its place."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from ..._base import entry_rules
from ..._base.entry_rules import Entry
from ..._editors import hostlist, yaml_text
from .. import name_rules
from ..conf import edit_rules, topology_text
from ..conf.document_text import Document
from ..conf.topology_text import BLOCK, TREE
from . import spread_rules, topology_rules
from .draft_rules import Draft, listed
from .leftover_rules import ShouldPrune

Texts = Mapping[str, "str | None"]  # by path; None for a file that goes


class Ours(NamedTuple):
    path: str
    kind: str


def ours_in(draft: Draft) -> Ours | None:
    for path in map(draft.beside, reversed(spread_rules.TOPOLOGY_FILES)):
        if topology := topology_text.parse(draft.read(path), path):
            return Ours(path, topology.kind)
    return None


def prune(
    draft: Draft, ours: Ours, entries: Mapping[str, Entry], earlier_main: Document | None, should_prune: ShouldPrune
) -> None:
    """`earlier_main` is slurm.conf as it was before us, or None where the record does not tell."""
    path = ours.path
    text = entry_rules.text_without(entries[path], draft.read(path) or "") if path in entries else entry_rules.TANGLED
    if text is entry_rules.TANGLED:
        return
    main = draft.main
    if not topology_text.is_yaml(path):
        main = edit_rules.apply(main, {"TopologyPlugin": _earlier_plugin(draft, earlier_main, path, text)})
    if not should_prune(f"the topology in {path}", lambda: _remedy(obstacle(draft, main, {path: text}))):
        return
    draft.needs_idle |= _needs_empty_queue(draft, main, ours, text)
    draft.main, draft.unplaced = main, {}
    if text is None:
        draft.topology_texts, draft.deleted = {}, [path]
    elif topology_text.is_yaml(path):
        draft.topology_texts = {path: text}
    else:
        draft.topology_texts = dict(topology_rules.document_of(draft).with_texts({path: text}).texts)


def _earlier_plugin(draft: Draft, earlier_main: Document | None, path: str, text: str | None) -> str | None:
    if earlier_main or text is None:
        return (earlier_main and earlier_main.get("TopologyPlugin")) or None
    entries = topology_rules.document_of(draft).with_texts({path: text}).entries
    kind = BLOCK if any(entry.statement.kind == "blockname" for entry in entries) else TREE
    is_on = topology_rules.plugin_of(draft.main) == kind
    return draft.main.get("TopologyPlugin") if is_on else f"topology/{kind}"


def _remedy(reason: str | None) -> str | None:
    return reason and (
        f"{reason}. Run again once that has changed. To keep the topology instead, edit its file, which gpufleet then "
        "leaves alone."
    )


def obstacle(draft: Draft, main: Document, texts: Texts) -> str | None:
    """Say why Slurm cannot go from our topology to that of `main` and `texts` now."""
    if not (ours := ours_in(draft)) or ours.path not in texts:
        return None
    path = ours.path
    if (placed := _placed(draft, main, path, texts[path])) is not None:
        by_host = name_rules.by_host_name(main)
        placed |= {by_host.get(name, name) for name in placed}
        if lost := [node for node in (*main.nodes, *draft.running.dynamic_nodes) if node not in placed]:
            return f"the site's earlier {path} has no place for {listed(lost)}, which would get no job"
    if _needs_empty_queue(draft, main, ours, texts[path]) and not draft.running.is_idle:
        return "the queue is not empty, and jobs may depend on the topology"
    return None


def _needs_empty_queue(draft: Draft, main: Document, ours: Ours, text: str | None) -> bool:
    """The site's own topology may keep apart the nodes that a waiting job needs."""
    returns = _placed(draft, main, ours.path, text) is not None
    return returns or not topology_rules.is_plain_tree(draft.original.main, ours.kind)


def _placed(draft: Draft, main: Document, path: str, text: str | None) -> set[str] | None:
    """List the nodes that have a place there. Give None where a node needs none."""
    if not topology_text.is_yaml(path):
        if not topology_rules.is_in_use(main):
            return None
        document = topology_rules.document_of(draft).with_texts({path: text or ""})
        return {node for names in topology_rules.units_in(document).values() for node in hostlist.expand(names)}
    kinds = {TREE: "switches", BLOCK: "blocks"}
    lists = [one[kind].get(key) for one in yaml_text.mappings(text or "") for kind, key in kinds.items() if kind in one]
    units = [unit for units in lists for unit in units or ()]
    return {node for unit in units for node in hostlist.expand(unit.get("nodes") or "")} if lists else None
