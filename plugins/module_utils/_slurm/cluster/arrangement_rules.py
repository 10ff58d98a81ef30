"""Gives every node a place in a tree or a block. A node moves only where something new is known of it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

from ..._base.errors import GpufleetError
from ..conf import topology_text
from ..conf.topology_text import BLOCK, OTHER, TREE, Topology

NO_TREE = Topology(TREE, {})
NO_BLOCKS = Topology(BLOCK, {})


def with_inventory(cabled: Topology, asked: Mapping[str, Sequence[str]]) -> Topology:
    """Add the nodes that have slurm_gpu_switch, which wins over the cabling. `asked` runs from the top down."""
    places = {**cabled.places, **{node: switches[-1] for node, switches in asked.items()}}
    parents = dict(cabled.parents)
    tree, leaves = Topology(TREE, places, parents), set(places.values())
    for node, switches in sorted(asked.items()):
        for parent, switch in zip(switches, switches[1:]):
            if parents.get(switch, parent) != parent:
                raise _refusal(node, f"puts {switch} under {parent}, but it is under {parents[switch]} too")
            if parent in leaves or parent == OTHER:
                raise _refusal(node, f"puts a switch under {parent}, which is a leaf")
            if switch in tree.path(parent):
                raise _refusal(node, f"puts {switch} under itself")
            parents[switch] = parent
    above = {name for leaf in leaves for name in tree.path(leaf)[1:]}
    for node, switches in sorted(asked.items()):
        if switches[-1] in above:
            raise _refusal(node, f"names {switches[-1]}, which has switches under it and so can have no node")
    return tree


def _refusal(node: str, fault: str) -> GpufleetError:
    return GpufleetError(
        f"slurm_gpu_switch of the node {node} {fault}. No file of Slurm's was changed. Correct that variable."
    )


def whole_tree(found: Topology, earlier: Topology, nodes: Collection[str], models: Mapping[str, str]) -> Topology:
    """Add the nodes of which nothing was found: at their earlier place, else beside their model, else under OTHER."""
    places = {node: leaf for node, leaf in found.places.items() if node in nodes}
    kept = {node: earlier.places[node] for node in nodes if node not in places and node in earlier.places}
    tree = _with_nodes(found._replace(places=places), earlier._replace(places=kept))
    places = {node: leaf for node, leaf in tree.places.items() if leaf != OTHER or node in found.places}
    return tree._replace(places={node: places.get(node) or places.get(models.get(node, ""), OTHER) for node in nodes})


def _with_nodes(tree: Topology, more: Topology) -> Topology:
    """Add the nodes of another tree, with as much of the way to each as this one lacks and has room for."""
    places, leaves = dict(tree.places), set(tree.places.values())
    used = {switch for leaf in leaves for switch in tree.path(leaf)}
    parents = {switch: parent for switch, parent in tree.parents.items() if switch in used}
    for leaf, nodes in more.nodes_by_unit().items():
        if leaf in used - leaves:
            places |= dict.fromkeys(nodes, OTHER)
            continue
        places |= dict.fromkeys(nodes, leaf)
        leaves.add(leaf)
        path = more.path(leaf)
        for switch, parent in zip(path, [*path[1:], ""]):
            if switch in used:
                break
            used.add(switch)
            if not parent or parent in leaves:
                break
            parents[switch] = parent
    return Topology(TREE, places, parents)


def blocks(domains: Mapping[str, str], earlier: Topology, nodes: Collection[str], *, may_be_short: bool) -> Topology:
    """Make a block of each domain with several nodes, and one of all other nodes.

    Slurm gives a job as many blocks as it would need if each had the block size. With the size of the smallest, no job
    is therefore too large for its share of them. `may_be_short` says that Slurm takes a block below that size, and one
    such block, OTHER, takes nothing from that.
    """
    named = {node: domains.get(node) or earlier.places.get(node, OTHER) for node in nodes}
    counts = Counter(named.values())
    places = {node: unit if counts[unit] > 1 else OTHER for node, unit in named.items()}
    sizes = [count for unit, count in Counter(places.values()).items() if unit != OTHER or not may_be_short]
    return Topology(BLOCK, places, block_size=min(sizes, default=1))


def within_reach(topology: Topology, partitions: Iterable[Collection[str]]) -> Topology:
    """Lower the block size until a job can have any number of a partition's nodes, however few each block has."""
    sizes = [topology.block_size]
    for nodes in partitions:
        counts = sorted(Counter(topology.places[node] for node in nodes if node in topology.places).values())
        if larger := counts[1:]:
            sizes.append(sum(larger) // len(larger))
    return topology._replace(block_size=min(sizes))


def has_domain(topology: Topology) -> bool:
    return any(unit != OTHER for unit in topology.places.values())


def only_grown(present: Topology, wanted: Topology, nodes: Collection[str]) -> Topology:
    """Move no node, and keep the block size. Only the nodes that have no place yet get theirs."""
    held = topology_text.restricted(present, nodes)
    places = wanted.places if wanted.kind == held.kind else {}
    new = {node: places.get(node, OTHER) for node in nodes if node not in held.places}
    if held.kind == TREE:
        return _with_nodes(held, wanted._replace(places=new))
    counts, blocks_there = Counter([*held.places.values(), *new.values()]), set(held.places.values())
    is_short_allowed = wanted.kind == BLOCK and 0 < list(places.values()).count(OTHER) < wanted.block_size
    fitting = {
        node: unit
        for node, unit in new.items()
        if unit in blocks_there or counts[unit] >= held.block_size or (unit == OTHER and is_short_allowed)
    }
    return held._replace(places={**held.places, **fitting})


def differing(theirs: Mapping[str, Sequence[str]], ours: Mapping[str, str]) -> list[str]:
    """List our nodes that they group otherwise, whatever the names. `theirs` has each node's leaves or blocks.

    Each of our groups is paired with the one of theirs that shares most nodes with it.
    """
    pairs = {node: (unit, tuple(sorted(theirs.get(node, ())))) for node, unit in ours.items()}
    partners: dict[str, tuple[str, ...]] = {}
    taken: set[tuple[str, ...]] = {()}
    for (unit, other), _count in sorted(Counter(pairs.values()).items(), key=lambda item: (-item[1], item[0])):
        if unit not in partners and other not in taken:
            partners[unit] = other
            taken.add(other)
    return [node for node, (unit, other) in pairs.items() if partners.get(unit) != other]
