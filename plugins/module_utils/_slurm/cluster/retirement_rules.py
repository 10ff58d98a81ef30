"""Decides which nodes retire.yml is asked for, whether they may go, and how Slurm takes that."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from ..._base.errors import GpufleetError, about
from ..._base.versions import Version
from ..._editors import hostlist
from ..conf import edit_rules, topology_text
from ..conf.document_text import Document
from ..running_rules import Running
from .draft_rules import Draft, listed, partition_members
from .harm_rules import Queue
from .plan_rules import Activation
from .standing_rules import Standing, by_node

UNCHANGED = "No node was retired."
_FIRST_THAT_RECONFIGURES_NODES_AWAY = (24, 11)


def asked_names(asked: Sequence[str]) -> list[str]:
    with about("gpufleet_retire"):
        # Ansible splits a text at every comma, also between brackets.
        names = hostlist.expand(",".join(asked).replace("\n", ","))
    if not names:
        raise GpufleetError("gpufleet_retire names no node. Name the nodes, as in -e gpufleet_retire=gpu[03-04].")
    return list(dict.fromkeys(names))


def resolve(
    names: Sequence[str], hosts: Mapping[str, Standing], main: Document, running: Running, retired: Mapping[str, str]
) -> dict[str, str]:
    """Give the nodes by Slurm's names, each with its host in the inventory if it has one."""
    known = {*main.nodes, *running.nodes, *retired}
    others = other_names(main, running)
    nodes_of = {host: [node] for node, host in retired.items() if host in hosts}
    for name, host in hosts.items():
        if host.node in known:
            nodes_of[name] = [host.node]
        elif name not in nodes_of:
            nodes_of[name] = by_names(name, host.address, known, others) if host.node or not host.is_reached else []
    hosts_of = {nodes[0]: name for name, nodes in nodes_of.items() if len(nodes) == 1} | by_node(hosts)
    for node, name in retired.items():  # which may have left the inventory since
        if name not in hosts:
            others.setdefault(name, {node})
    found: dict[str, str] = {}
    unknown = []
    for name in names:
        nodes = set(nodes_of.get(name, ())) | ({name} & known) or set(by_names(name, "", known, others))
        # A dead host's address may lead to another node by now.
        if name in hosts and name in others and nodes.isdisjoint(others[name]):
            nodes |= others[name]
        if len(nodes) > 1:
            raise GpufleetError(
                f"{name} in gpufleet_retire may mean any of Slurm's nodes {listed(list(nodes))}. {UNCHANGED} Use a "
                "name that only one of them has."
            )
        found |= {node: hosts_of.get(node, "") for node in nodes}
        unknown += [] if nodes else [name]
    if unknown:
        raise GpufleetError(
            f"gpufleet_retire names {listed(unknown)}, which is no node of {main.path} or of the running Slurm. "
            f"{UNCHANGED} Use the names that `sinfo -N` shows."
        )
    return found


def other_names(main: Document, running: Running) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    pairs = [
        (name, values.get(key))
        for name, values in edit_rules.meanings(main.nodes).items()
        for key in ("nodehostname", "nodeaddr")
    ]
    pairs += [(name, node.get(key)) for name, node in running.nodes.items() for key in ("NodeHostName", "NodeAddr")]
    for name, other in pairs:
        if other:
            found.setdefault(other, set()).add(name)
    return found


def by_names(name: str, address: str, known: set[str], others: Mapping[str, set[str]]) -> list[str]:
    """Find the node of a host that cannot be asked."""
    short = name if name.replace(".", "").isdigit() else name.partition(".")[0]
    for word in (name, address, short):
        if nodes := {word} & known or others.get(word):
            return sorted(nodes)
    return []


def check(nodes: Mapping[str, str], main: Document, running: Running, controller: str) -> None:
    """Refuse to take out a controller, or all that the cluster has."""
    stated = [*main.values("SlurmctldHost"), main.get("ControlMachine"), main.get("BackupController")]
    heads = {value.partition("(")[0].partition(".")[0] for value in stated} - {""}
    others = other_names(main, running)
    on_heads = heads | {node for other, named in others.items() if other.partition(".")[0] in heads for node in named}
    if own := [node for node, host in nodes.items() if host == controller or node in on_heads]:
        raise GpufleetError(
            f"{listed(own)} is one of Slurm's controllers. {UNCHANGED} Take it out of gpufleet_retire; to keep jobs "
            "off it, drain it with scontrol."
        )
    if not {*main.nodes, *running.nodes} - nodes.keys():
        raise GpufleetError(
            f"Slurm would have no node left, and does not start without one. {UNCHANGED} Leave at least one node out "
            "of gpufleet_retire."
        )


def activation(version: Version) -> Activation:
    """Slurm's own procedure for removing nodes has the daemons restarted, up to 24.05."""
    return Activation.RECONFIGURE if version >= _FIRST_THAT_RECONFIGURES_NODES_AWAY else Activation.RESTART


def of_block_size(draft: Draft, queue: Queue) -> Iterator[str]:
    """Object to a lower size of our blocks. A job's --segment must not exceed it, and few releases show that."""
    for path, text in draft.other_texts.items():
        before, after = topology_text.parse(draft.read(path), path), topology_text.parse(text, path)
        size = after.block_size if before and after and after.block_size < before.block_size else 0
        if size and (ids := [job.id for job in queue.jobs if job.is_waiting and job.node_count > size]):
            yield f"BlockSizes would fall to {size}, which may be too few for the waiting jobs {', '.join(ids[:5])}"


def remarks(found: Document, planned: Document) -> Iterator[str]:
    were, will_be = partition_members(found), partition_members(planned)
    if emptied := [name for name, nodes in will_be.items() if were[name] and not nodes]:
        yield f"a partition has no node in slurm.conf any more: {', '.join(emptied)}"
    excluded = {name for item in planned.get("SuspendExcNodes").split(":")[:-1] for name in hostlist.expand(item)}
    if left := list(excluded & (found.nodes.keys() - planned.nodes.keys())):
        yield (
            f"SuspendExcNodes still has {listed(left)}, as its range has a count and cannot be split. Edit that line "
            "of slurm.conf yourself."
        )
