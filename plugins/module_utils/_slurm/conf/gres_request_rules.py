"""What gres.conf is to say of each node, given what slurm.conf says of it."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple, TypedDict

from ..._base.errors import ContentError
from ..._editors import hostlist
from . import gres_edit_rules, gres_rules
from .document_text import Document
from .gres_rules import Gpu

THIS_FILES_NODE = "*"


class Discovery(TypedDict):
    """A node's hardware."""

    gpus: list[dict[str, Any]]  # as slurm_gres takes them; none where there is a problem
    detected_names: list[str]
    problem: str
    numa_is_socket: bool
    has_nvml: bool  # whether its Slurm has that plugin
    sockets: int
    cores_per_socket: int
    threads_per_core: int


class Node(NamedTuple):
    gpus: Sequence[Gpu]
    autodetect: str  # nvml, nvidia or off


def names(title: str) -> list[str]:
    if title == THIS_FILES_NODE:
        return [""]
    if not re.fullmatch(r"[\w.,\[\]-]+", title, re.ASCII):
        raise ContentError(f"{title!r} in nodes is not a name or a host list. Correct it.")
    return hostlist.expand(title)


def discovered(found: Discovery, values: Mapping[str, str], method: str) -> Node:
    """Choose a discovered node's GPUs and AutoDetect method, given the `values` of its record in slurm.conf."""
    shape = gres_rules.geometry(values)
    gpus = gres_rules.declared(found["gpus"], "this node")
    is_true_shape = shape == (found["sockets"], found["cores_per_socket"])
    # Cores count in slurm.conf's sockets, so they are left out where those are not the machine's.
    if not is_true_shape or shape.sockets == 1:
        gpus = [gpu._replace(socket=None) for gpu in gpus]
    if method == "auto":
        # Slurm rejects the node if the cores that it detects are not whole sockets.
        is_safe = found["numa_is_socket"] and (is_true_shape or found["sockets"] == 1)
        method = "nvml" if found["has_nvml"] and (is_safe or any(gpu.mig for gpu in gpus)) else "off"
    if method == "nvidia" and any(gpu.mig for gpu in gpus):
        raise ContentError("AutoDetect=nvidia does not see MIG instances. Use nvml, or off.")
    return Node(gpus, method)


def apply(document: Document, main: Document, nodes: Mapping[str, Node], dynamic: Collection[str] = ()) -> Document:
    """Give `nodes` their GPUs. Those in `dynamic` are not in slurm.conf, and keep what gres.conf gives them."""
    lines = gres_edit_rules.Lines(document)
    wanted = {}
    for name, node in nodes.items():
        shape = gres_rules.geometry(main.nodes[name].values) if name in main.nodes else gres_rules.Geometry()
        is_static = node.autodetect == "off"
        gpus = _with_affinity_kept(node.gpus, lines.records(name), shape) if is_static else []
        wanted[name] = gres_rules.records(gpus, shape, name or "the node")
    methods = {name: node.autodetect for name, node in nodes.items() if node.autodetect != "off"}
    others = [name for name, record in main.nodes.items() if gres_rules.gpu_count(record.values.get("gres", ""))]
    return gres_edit_rules.apply(document, wanted, methods, [] if "" in nodes else [*others, *dynamic])


def _with_affinity_kept(
    gpus: Sequence[Gpu], present: Sequence[gres_rules.Record], shape: gres_rules.Geometry
) -> list[Gpu]:
    """Take from the file what the request does not say: its Links, and its Cores or the thread numbers in CPUs."""
    by_file = {file: record for record in present for file in hostlist.expand(record.get("file", ""))}
    kept = []
    for gpu in gpus:
        record = by_file.get(f"/dev/nvidia{gpu.minor}", {})
        text = record.get("cores") or record.get("cpus")
        if text and gpu.socket is None and not gpu.cores:
            socket = gres_rules.socket_of(gres_rules.numbers(text), shape)
            gpu = gpu._replace(socket=socket) if socket is not None else gpu._replace(cores=text)
        if not gpu.links and re.fullmatch(r"-?\d+(?:,-?\d+)*", record.get("links", "")) and len(by_file) == len(gpus):
            gpu = gpu._replace(links=[int(count) for count in record["links"].split(",")])
        kept.append(gpu)
    return kept
