"""Turns the fabric that was read into a tree of Slurm's nodes, and names its miscabling."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..._cabling.api import HostPort, TreeSwitch, fabric_rules, fault_rules, layout_rules, tree_rules
from ..conf.topology_text import OTHER, ROOT, TREE, Topology
from .draft_rules import listed


class Cabled(NamedTuple):
    tree: Topology
    faults: list[tuple[str, str]]  # each with its node, unless it is between switches
    cut_off: list[str]  # the nodes that no longer reach those that they shared a switch with


def read(fabric: str, ports: Sequence[HostPort], earlier: Topology) -> Cabled:
    """`ports` go by Slurm's names. The nodes of `earlier` that are not on the fabric keep their places."""
    earlier = earlier._replace(places={node: leaf for node, leaf in earlier.places.items() if leaf != OTHER})
    switches = [TreeSwitch(leaf, tuple(nodes), ()) for leaf, nodes in earlier.nodes_by_unit().items()]
    switches += [
        TreeSwitch(name, (), tuple(ones)) for name, ones in earlier.switches_by_parent().items() if name != ROOT
    ]
    layout = layout_rules.lay_out(fabric_rules.unpacked(fabric), ports, switches)
    found = tree_rules.tree(layout, switches, earlier.places).switches
    places = {node: _unreserved(one.name) for one in found for node in one.nodes}
    tree = Topology(TREE, places, {_unreserved(one): _unreserved(up.name) for up in found for one in up.switches})
    faults = []
    for fault in fault_rules.faults(layout):
        host = fault.host or ""
        faults.append((host, f"{fault_rules.without_host(fault.summary, host)} {fault.fix}"))
    seen = [node for group in layout.groups for node in group.hosts if node in earlier.places]
    return Cabled(tree, faults, _cut_off(seen, earlier, tree))


def _unreserved(name: str) -> str:
    return f"{name}-switch" if name in (ROOT, OTHER) else name


def _cut_off(nodes: Sequence[str], earlier: Topology, tree: Topology) -> list[str]:
    pieces: dict[str, dict[str, list[str]]] = {}
    for node in nodes:
        was, now = (one.path(one.places[node])[-1] for one in (earlier, tree))
        pieces.setdefault(was, {}).setdefault(now, []).append(node)
    return [node for own in pieces.values() for piece in sorted(own.values(), key=len)[:-1] for node in piece]


def in_pieces(cut_off: list[str]) -> str:
    return (
        f"The fabric is in pieces, and {listed(cut_off)} no longer reach the other nodes. Mend the cabling. If the "
        "split is intended, run once with slurm_gpu_overwrite_topology=true."
    )
