"""The controller's list of the nodes that retire.yml has taken out, so that site.yml does not add them again."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..._base import files, state_file
from .draft_rules import Draft, listed
from .host_rules import Host

PATH = f"{state_file.DIRECTORY}/slurm-retired.json"
_FORMAT = 1


def load() -> dict[str, str]:
    """Give each node's name in the inventory, which is empty where it had none."""
    nodes = (state_file.load(PATH, _FORMAT, {"nodes": dict}) or {"nodes": {}})["nodes"]
    if not all(isinstance(host, str) for host in nodes.values()):
        raise state_file.damaged(PATH, _FORMAT)
    return dict(nodes)


def add(nodes: Mapping[str, str]) -> None:
    """Note nodes before they go. An entry means nothing while Slurm has its node."""
    known = load()
    wanted = known | {node: host or known.get(node, "") for node, host in nodes.items()}
    if wanted != known:
        files.make_directory(state_file.DIRECTORY)
        files.replace(PATH, state_file.dumps(_FORMAT, {"nodes": wanted}).encode())


def left_out(draft: Draft, hosts: Sequence[Host]) -> list[Host]:
    """Have the plan take a retired host for one that is no node, unless it is to rejoin."""
    gone = {node: host for node, host in load().items() if node not in draft.main.nodes}
    names = {name for pair in gone.items() if pair[0] not in draft.running.nodes for name in pair if name}
    found = {
        host.name
        for host in hosts
        if host.is_node
        and not host.settings.rejoin
        and names.intersection((host.name, host.slurmd.given_name or host.slurmd.found_name or host.host_name))
    }
    if found:
        draft.pending.append(
            f"adding {listed(list(found))} to Slurm, from which retire.yml has removed it. Take the host out of "
            "slurm_nodes. To add it again instead, set slurm_gpu_rejoin to true for it, and run `systemctl enable "
            "--now slurmd` there."
        )
    return [
        replace(host, is_node=False, runs_slurmd=False, slurmd_is_waiting=False) if host.name in found else host
        for host in hosts
    ]
