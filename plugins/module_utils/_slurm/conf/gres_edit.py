"""The slurm_gres operation, and the discovery of this node's GPUs in Slurm's terms."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from ..._base.errors import ContentError, about
from ..._base.run import Run
from ..._editors import hostlist
from ..._system import facts, topology
from .. import daemons, identity
from . import edited_files, gres_request_rules, gres_rules
from .document_text import Document


def edit(run: Run, options: Mapping[str, Any]) -> dict[str, Any]:
    with edited_files.opened(run, options["root"]) as group:
        path = group.inside(options["path"])
        main = group.document(os.path.join(os.path.dirname(path), "slurm.conf"))
        document = group.document(path, main.get("ClusterName"))
        with about(options["path"]):
            nodes = _asked(options, main)
            edited = gres_request_rules.apply(document, main, nodes)
        group.save(edited.texts)
    sharing = gres_rules.Sharing(options["shards"], options["mps"])
    alike: dict[str, list[str]] = {}
    for name in hostlist.in_order(nodes):
        alike.setdefault(gres_rules.node_gres(nodes[name].gpus, sharing), []).append(name or daemons.host_name())
    return {"nodes": {hostlist.fold(names): {"Gres": value} for value, names in alike.items() if value}}


def _asked(options: Mapping[str, Any], main: Document) -> dict[str, gres_request_rules.Node]:
    method = options["autodetect"]
    if options["nodes"] is None:
        if options["root"] != "/":
            raise ContentError("an image has no GPUs to discover. Declare them in nodes.")
        found = discover()
        if found["problem"]:
            raise ContentError(f"this node's GPUs cannot be discovered: {found['problem']}. Declare them in nodes.")
        name = identity.name_in(main)
        return {
            name: gres_request_rules.discovered(found, main.nodes[name].values if name in main.nodes else {}, method)
        }
    if method == "auto":
        method = "off"  # what the nodes' Slurm can do is not known here
    nodes = {}
    for title, gpus in options["nodes"].items():
        node = gres_request_rules.Node(gres_rules.declared(gpus, title), method)
        nodes.update(dict.fromkeys(gres_request_rules.names(title), node))
    return nodes


def discover() -> dict[str, Any]:
    """`gpus` are as slurm_gres takes them, and are not to be trusted where there is a `problem`."""
    state, processors, caps = facts.gpu_state(), topology.processors(), topology.mig_caps()
    cards = [gpu for gpu in state["gpus"] if gpu["kernel_driver"] != "vfio-pci"]
    problem = "" if all(gpu["responding"] for gpu in cards) else state["problem"] or "the driver is not loaded"
    if any(gpu["mig"] and gpu["mig"]["enabled"] and not gpu["mig"]["instances"] for gpu in cards):
        problem = "a GPU is in MIG mode and has no instances"
    sockets = processors.pop("socket_of_numa_node")
    has_links = any(link["peer"] == "gpu" and link["active"] for gpu in cards for link in gpu["nvlinks"])
    gpus = [
        {
            "minor": gpu["minor"],
            "type": gres_rules.type_of(gpu["model"] or ""),
            "socket": sockets.get(gpu["numa_node"]),
            "links": [_links(gpu, other) for other in cards] if has_links else [],
            "mig": [_instance(gpu, one, caps) for one in _instances(gpu)],
        }
        for gpu in ([] if problem else cards)
    ]
    numa_is_socket = len(set(sockets.values())) == len(sockets)
    return {
        "gpus": gpus,
        "detected_names": [
            name
            for gpu in ([] if problem else cards)
            for name in gres_rules.detected_names(gpu["model"] or "", [one["profile"] for one in _instances(gpu)])
        ],
        "problem": problem,
        "numa_is_socket": numa_is_socket,
        "has_nvml": daemons.has_nvml(),
        **processors,
    }


def _instances(gpu: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    return list(gpu["mig"]["instances"]) if gpu["mig"] else []


def _links(gpu: Mapping[str, Any], other: Mapping[str, Any]) -> int:
    return (
        -1 if gpu is other else sum(one["active"] and one["peer_bus_id"] == other["bus_id"] for one in gpu["nvlinks"])
    )


def _instance(gpu: Mapping[str, Any], instance: Mapping[str, Any], caps: Mapping[str, int]) -> dict[str, Any]:
    stem = f"gpu{gpu['minor']}/gi{instance['gpu_instance']}"
    names = (f"{stem}/access", f"{stem}/ci{instance['compute_instance']}/access")
    return {"profile": instance["profile"], "caps": [caps[name] for name in names] if set(names) <= caps.keys() else []}
