"""Puts nodes on a switch or into a block. In a tree or block topology, a node that is on none gets no job."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from ..._base.errors import GpufleetError, about
from ..._editors import hostlist, yaml_text
from ..conf import edit_rules, topology_text, value_rules
from ..conf.document_text import Document, Entry
from .draft_rules import Draft, listed

if TYPE_CHECKING:
    from .host_rules import Host

Units = Mapping[str, str]  # the nodes of each leaf switch or block
DEFAULT = ""  # stands for the topology that serves partitions which name none


def names_in(text: str, path: str = "topology.yaml") -> list[str]:
    """List the topologies of topology.yaml. The controller is asked what each holds."""
    with about(path):
        return [str(entry["topology"]) for entry in yaml_text.mappings(text) if entry.get("topology")]


def is_in_use(main: Document) -> bool:
    return main.get("TopologyPlugin").lower().endswith(("tree", "block"))


def plugin_of(main: Document) -> str:
    """Give a name such as tree, or nothing for a plugin that knows of no topology."""
    name = main.get("TopologyPlugin").lower().rpartition("/")[2]
    return "" if name in ("none", "default", "flat") else name


def is_plain_tree(main: Document, kind: str) -> bool:
    """Say whether it is a tree, or no topology, that leaves the order of Slurm's nodes alone."""
    return kind in ("", "tree") and "switchasnoderank" not in main.get("TopologyParam").lower()


def document_of(draft: Draft) -> Document:
    return Document(draft.beside("topology.conf"), draft.read, draft.main.get("ClusterName"))


def units_in(document: Document) -> Units:
    return {unit: entry.statement.values.get("nodes", "") for unit, entry in _leaves(document).items()}


def _leaves(document: Document) -> dict[str, Entry]:
    return {
        entry.statement.pairs[0].value: entry
        for entry in document.entries
        if entry.statement.kind in ("switchname", "blockname") and "switches" not in entry.statement.values
    }


def plan(draft: Draft, nodes: Mapping[str, Host], named: Mapping[str, Units] | None) -> None:
    """Place the nodes. `named` holds the topologies of topology.yaml, and is None without such a file."""
    if named is not None:
        _plan_named(draft, nodes, named)
    elif is_in_use(draft.main):
        _plan_file(draft, nodes)
    elif asking := [name for name, host in nodes.items() if host.settings.switch]:
        draft.warnings.append(f"slurm_gpu_switch of {listed(asking)} is not used, as Slurm has no topology plugin on.")


def _plan_file(draft: Draft, nodes: Mapping[str, Host]) -> None:
    document = document_of(draft)
    leaves, units = _leaves(document), units_in(document)
    places = _places(units)
    joiners: dict[str, list[str]] = {}
    for name, host in nodes.items():
        if name in places or name in draft.dynamic_nodes or _own_places(draft, name):
            continue
        _check_known(host, units, document.path)
        if len(_asked(host)) > 1:
            raise GpufleetError(
                f"slurm_gpu_switch of {host.name} names several places in {document.path}. Name only one."
            )
        for unit in _asked(host) or places.get(host.settings.like, []):
            joiners.setdefault(unit, []).append(name)
        if not _asked(host) and host.settings.like not in places:
            draft.unplaced[name] = "topology.conf"
    for unit, names in joiners.items():
        added = hostlist.fold(hostlist.in_order(names))
        document.change(leaves[unit], {"Nodes": value_rules.merged("Nodes", units[unit] or None, added)})
    draft.topology_texts = dict(document.edited().texts)
    if joiners and topology_text.is_ours(draft.read(document.path)):
        draft.topology_texts[document.path] = topology_text.sealed_anew(draft.topology_texts[document.path])


def _plan_named(draft: Draft, nodes: Mapping[str, Host], named: Mapping[str, Units]) -> None:
    """Name a node's places in its own record, so that topology.yaml stays as the site wrote it."""
    places = {topology: _places(units) for topology, units in named.items()}
    everything = {unit: "" for units in named.values() for unit in units}
    in_use = {record.values.get("topology", DEFAULT) for record in draft.main.partitions.values()}
    values = {}
    for name, host in nodes.items():
        if name not in draft.main.nodes or not everything:
            continue
        own = _own_places(draft, name)
        lacking = [topology for topology in named if topology and topology not in own and name not in places[topology]]
        if lacking:
            _check_known(host, everything, draft.beside("topology.yaml"))
        added = {}
        for topology in lacking:
            units = [unit for unit in _asked(host) if unit in named[topology]] or places[topology].get(
                host.settings.like, []
            )
            if units:
                added[topology] = units[0]
        if added:
            values[name] = {"Topology": [f"{topology}:{unit}" for topology, unit in {**own, **added}.items()]}
        given = {unit.rpartition(":")[2] for unit in {**own, **added}.values()}
        # Which partitions matter is asked only of a node that some topology in use leaves out.
        left_out = {t for t in in_use if named.get(t) and name not in places[t] and not given & named[t].keys()}
        records = [draft.main.partitions[partition] for partition in draft.partitions_of(name)] if left_out else []
        if any(record.values.get("topology", DEFAULT) in left_out for record in records):
            draft.unplaced[name] = "topology.yaml"
    draft.main = edit_rules.apply(draft.main, nodes=values)


def _own_places(draft: Draft, name: str) -> dict[str, str]:
    record = draft.main.nodes.get(name)
    items = value_rules.items(record.values.get("topology", "")) if record else []
    return dict(item.partition(":")[::2] for item in items)


def _places(units: Units) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for unit, names in units.items():
        for name in hostlist.expand(names):
            found.setdefault(name, []).append(unit)
    return found


def _asked(host: Host) -> Sequence[str]:
    return [unit.rpartition(":")[2].strip() for unit in host.settings.switch.split(",") if unit.strip()]


def _check_known(host: Host, units: Units, path: str) -> None:
    if unknown := [unit for unit in _asked(host) if unit not in units]:
        raise GpufleetError(
            f"{path} has no leaf switch or block {unknown[0]}, which slurm_gpu_switch of {host.name} names, so no "
            f"file of Slurm's was changed. Add it there, or choose one of {listed(list(units)) or 'none'}."
        )
