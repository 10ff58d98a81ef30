"""Edits gres.conf, as the module slurm_gres asks, and discovers this node's GPUs."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from ..._base.errors import ContentError, about
from ..._base.run import Run
from ..._editors import hostlist
from ..._system import facts, topology
from ..._system.fact_types import GpuFacts, MigInstance
from .. import daemons, identity
from . import edited_files, gres_request_rules, gres_rules
from .document_text import Document
from .gres_request_rules import Discovery, Node


class Request(NamedTuple):
    path: str
    root: str = "/"
    nodes: Mapping[str, Any] | None = None  # the GPUs of each name or host list; None discovers this node's
    autodetect: str = "auto"
    shards: int = 0
    mps: int = 0


def edit(run: Run, request: Request) -> dict[str, dict[str, dict[str, str]]]:
    """Write the nodes' GPUs into gres.conf. Return under `nodes` the Gres that slurm.conf has to give them."""
    with edited_files.opened(run, request.root) as slurm_files:
        path = slurm_files.inside(request.path)
        main = slurm_files.document(os.path.join(os.path.dirname(path), "slurm.conf"))
        document = slurm_files.document(path, main.get("ClusterName"))
        with about(request.path):
            nodes = _this_node(request, main) if request.nodes is None else _declared(request.nodes, request.autodetect)
            edited = gres_request_rules.apply(document, main, nodes)
        slurm_files.save(edited.texts)
    sharing = gres_rules.Sharing(request.shards, request.mps)
    alike: dict[str, list[str]] = {}
    for name in hostlist.in_order(nodes):
        alike.setdefault(gres_rules.node_gres(nodes[name].gpus, sharing), []).append(name or daemons.host_name())
    return {"nodes": {hostlist.fold(names): {"Gres": value} for value, names in alike.items() if value}}


def _this_node(request: Request, main: Document) -> dict[str, Node]:
    if request.root != "/":
        raise ContentError("an image has no GPUs to discover. Declare them in the option `nodes`.")
    found = discover()
    if found["problem"]:
        raise ContentError(
            f"this node's GPUs cannot be discovered: {found['problem']}. Declare them in the option `nodes`."
        )
    name = identity.name_in(main)
    values = main.nodes[name].values if name in main.nodes else {}
    return {name: gres_request_rules.discovered(found, values, request.autodetect)}


def _declared(asked: Mapping[str, Any], method: str) -> dict[str, Node]:
    if method == "auto":
        method = "off"  # what the nodes' Slurm can do is not known here
    nodes = {}
    for title, gpus in asked.items():
        node = Node(gres_rules.declared(gpus, title), method)
        nodes.update(dict.fromkeys(gres_request_rules.names(title), node))
    return nodes


def discover() -> Discovery:
    """Describe this node's GPUs and processors in Slurm's terms."""
    state = facts.gpu_state()
    processors = topology.processors()
    caps = topology.mig_caps()
    cards = [gpu for gpu in state["gpus"] if gpu["kernel_driver"] != "vfio-pci"]
    problem = ""
    if any(gpu["mig"] and gpu["mig"]["enabled"] and not gpu["mig"]["instances"] for gpu in cards):
        problem = "a GPU is in MIG mode and has no instances"
    elif not all(gpu["responding"] for gpu in cards):
        problem = state["problem"] or "the driver is not loaded"
    sockets = processors.socket_of_numa_node
    has_links = any(link["peer"] == "gpu" and link["active"] for gpu in cards for link in gpu["nvlinks"])
    gpus = []
    detected_names = []
    for gpu in [] if problem else cards:
        model = gpu["model"] or ""
        instances = gpu["mig"]["instances"] if gpu["mig"] else []
        gpus.append(
            {
                "minor": gpu["minor"],
                "type": gres_rules.type_of(model),
                "socket": None if gpu["numa_node"] is None else sockets.get(gpu["numa_node"]),
                "links": [_link_count(gpu, other) for other in cards] if has_links else [],
                "mig": [{"profile": one["profile"], "caps": _caps_of(gpu, one, caps)} for one in instances],
            }
        )
        detected_names += gres_rules.detected_names(model, [one["profile"] for one in instances])
    return {
        "gpus": gpus,
        "detected_names": detected_names,
        "problem": problem,
        "numa_is_socket": len(set(sockets.values())) == len(sockets),
        "has_nvml": daemons.has_nvml(),
        "sockets": processors.sockets,
        "cores_per_socket": processors.cores_per_socket,
        "threads_per_core": processors.threads_per_core,
    }


def _link_count(gpu: GpuFacts, other: GpuFacts) -> int:
    if gpu is other:
        return -1
    return sum(link["active"] and link["peer_bus_id"] == other["bus_id"] for link in gpu["nvlinks"])


def _caps_of(gpu: GpuFacts, instance: MigInstance, caps: Mapping[str, int]) -> list[int]:
    stem = f"gpu{gpu['minor']}/gi{instance['gpu_instance']}"
    names = (f"{stem}/access", f"{stem}/ci{instance['compute_instance']}/access")
    return [caps[name] for name in names] if set(names) <= caps.keys() else []
