"""The command that turns ibnetdiscover's saved output into topology.conf."""

from __future__ import annotations

import json
import sys
from argparse import Namespace
from collections.abc import Iterable, Sequence
from typing import Any

from .._base import collector, files, printable
from .._base.errors import GpufleetError, about
from .._cabling import (
    fabric_rules,
    fault_rules,
    layout_rules,
    name_rules,
    saved_files,
    survey_rules,
    tree_rules,
    tree_text,
)
from .._cabling.fabric_rules import Fabric
from .._cabling.layout_rules import Layout
from .._cabling.tree_text import TreeSwitch
from .._editors import hostlist
from .._slurm.conf.document_text import Document

FORMAT = 1
_SHOWN_PORTS = 20
_NAME_THEM = "Run rdma-ndd on the hosts, or give ibnetdiscover a --node-name-map."


@collector.paused()
def run(options: Namespace) -> int:
    with about("--nodes"):
        nodes = hostlist.expand(options.nodes or "")
    if options.nodes is not None and not nodes:
        raise GpufleetError("--nodes is empty. Give a host list such as gpu[001-128], or leave it out.")
    earlier = _earlier(options.earlier) if options.earlier else []
    fabric = Fabric()
    for path in dict.fromkeys(options.files):
        fabric.add(saved_files.read(path))
    found = report(fabric, nodes, earlier)
    if options.json:
        sys.stdout.write(json.dumps(found, indent=1) + "\n")
    else:
        sys.stdout.write(found["topology_conf"])
    sys.stdout.flush()
    sys.stderr.writelines(f"{line}\n" for line in _notes(found))
    if not found["switches"]:
        raise GpufleetError(
            "No port is described as one of --nodes. Check the names against ibnetdiscover's output."
            if nodes
            else f"No port's description has a host name. {_NAME_THEM} slurm_gpu_topology: discover needs neither."
        )
    return int(found["status"] == fault_rules.ERROR)


def _earlier(path: str) -> list[TreeSwitch]:
    switches = []
    for entry in Document(path, files.read_text).entries:
        if name := entry.statement.values.get("switchname"):
            nodes, below = entry.hosts("nodes"), entry.hosts("switches")
            if not all(map(name_rules.is_plain, (name, *below))) or bool(nodes) == bool(below):
                raise entry.fault("--earlier takes one plainly named switch on a line, with either Nodes or Switches.")
            switches.append(TreeSwitch(name, tuple(nodes), tuple(below)))
    if not switches:
        raise GpufleetError(
            f"{path} is missing, or has no SwitchName. Give --earlier a topology.conf, or leave it out."
        )
    return switches


def report(fabric: Fabric, nodes: Sequence[str] = (), earlier: Sequence[TreeSwitch] = ()) -> dict[str, Any]:
    """Judge the cables of all hosts, and make the tree of the `nodes`, if any are named."""
    layout = layout_rules.lay_out_by_description(fabric, earlier=earlier)
    faults = fault_rules.faults(layout)
    of_slurm = layout_rules.lay_out_by_description(fabric, nodes, earlier) if nodes else layout
    tree = tree_rules.tree(of_slurm, earlier, absent=nodes)
    problems = [survey_rules.unanswered_sentence(fabric)] if fabric.unanswered else []
    warning = "# ibnetdiscover did not reach all of the fabric, so this may be incomplete.\n" if problems else ""
    if tree.unplaced:
        problems.append(f"No port is described as {_folded(tree.unplaced)}. Slurm gives no job to a node on no switch.")
    remarks = _remarks(layout, tree)
    has_error = problems or not tree.switches or any(fault.severity == fault_rules.ERROR for fault in faults)
    return {
        "format": FORMAT,
        "status": "error" if has_error else "warning" if faults or remarks or layout.strangers else "ok",
        "topology_conf": warning + tree_text.render(tree.switches),
        "switches": [switch._asdict() for switch in tree.switches],
        "unplaced": tree.unplaced,
        "unnamed": [
            {
                "guid": fabric_rules.guid_text(cable.guid),
                "description": cable.description,
                "switch": layout.names[cable.switch],
                "port": cable.switch_port,
            }
            for cable in layout.strangers
        ],
        "faults": list(map(fault_rules.as_data, faults)),
        "problems": problems,
        "remarks": remarks,
    }


def _remarks(layout: Layout, tree: tree_rules.Tree) -> list[str]:
    remarks = []
    if len(tree.roots) > 1:
        remarks.append(f"No cable joins {_folded(tree.roots)}, so no job can span two of them.")
    if alike := [
        host for host, ports in layout.ports.items() if any(one.is_told_by_guid and one.device for one in ports)
    ]:
        remarks.append(f"Several ports have the same description on {_folded(alike)}. Check that each is one host.")
    return remarks


def _folded(names: Iterable[str]) -> str:
    return printable.line(hostlist.fold(names), 300)


def _notes(found: dict[str, Any]) -> list[str]:
    lines = [f"ERROR {problem}" for problem in found["problems"]]
    lines += [f"{one['severity'].upper()} {one['summary']} Fix: {one['fix']}" for one in found["faults"]]
    lines += [f"WARNING {remark}" for remark in found["remarks"]]
    if unnamed := found["unnamed"]:
        count = "1 port has" if len(unnamed) == 1 else f"{len(unnamed):,} ports have"
        lines.append(f"WARNING {count} no host name, and so no place in the tree. {_NAME_THEM}")
        for one in unnamed[:_SHOWN_PORTS]:
            description = printable.line(one["description"], 80)
            lines.append(f'  {one["guid"]} ("{description}") on port {one["port"]} of {one["switch"]}')
        if len(unnamed) > _SHOWN_PORTS:
            lines.append(f"  and {len(unnamed) - _SHOWN_PORTS:,} more, which --json lists")
    return lines
