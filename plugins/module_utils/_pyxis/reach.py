"""Pyxis is turned on for all nodes at once, since one without it runs a container's job on the bare host."""

from __future__ import annotations

from collections.abc import Collection

from .._base.run import Run
from .._slurm.api import Document, client, copies, edit_rules, listed
from .stack import Stack


def may_turn_on(run: Run, found: Stack, served: Collection[str], *, allows_some: bool) -> bool:
    """`served` has the names, in the inventory and their own, of the hosts that have a build."""
    if found.ours or found.sites:
        return True
    if (hosts := _hosts_by_node(found.config)) is None:
        if not allows_some:
            run.pending.append(
                "turning Pyxis on, since Slurm's controller does not answer, and may have dynamic nodes that lack "
                "Pyxis. Run again once `scontrol ping` works."
            )
        return allows_some
    known = {_short(name) for name in served}
    if not (lacking := [name for name, host in hosts.items() if _short(host) not in known]):
        return True
    if allows_some:
        run.warnings.append(
            f"This run has not given Pyxis to {listed(lacking)}. A node without Pyxis runs a container's job on the "
            "bare host."
        )
    else:
        run.pending.append(
            f"turning Pyxis on, since {listed(lacking)} would run a container's job on the bare host. Run on all nodes "
            "in one batch. If those nodes have Pyxis from their image, or take no such job, set pyxis_on_some_nodes."
        )
    return allows_some


def _hosts_by_node(config: str) -> dict[str, str] | None:
    """Give each node's host name, if all nodes are known. Only the running Slurm knows the dynamic ones."""
    main = Document(config, copies.read)
    stated = {name: node.get("nodehostname") or name for name, node in edit_rules.meanings(main.nodes).items()}
    if not client.answers(config):
        return None if main.get("MaxNodeCount") else stated  # without that key, Slurm takes no dynamic node
    return {name: node.get("NodeHostName") or name for name, node in client.nodes(config).items()} | stated


def _short(name: str) -> str:
    return name.partition(".")[0].lower()
