"""Taking a node out of service in Kubernetes, and putting it back. It runs where kubectl is."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._base import commands
from .._base.data import Table, lookup
from .._base.errors import GpufleetError
from .._base.run import Run
from . import kubernetes_rules as rules
from .kubectl import Kubectl
from .node import node_name

_MARK = "gpufleet/cordoned"
_ROUND_SECONDS, _READY_SECONDS = 20, 300


def _node(options: Mapping[str, Any]) -> tuple[Kubectl, str, Table]:
    kubectl = Kubectl(options["kubeconfig"])
    nodes = {node["metadata"]["name"]: node for node in kubectl.items("nodes")}
    name = node_name(options["node_name"], nodes, options["host_name"])
    return kubectl, name, nodes[name]


def cordon(run: Run, options: Mapping[str, Any]) -> None:
    kubectl, name, node = _node(options)
    if not node["spec"].get("unschedulable") and run.act(f"cordon {name}"):
        kubectl.require("annotate", "--overwrite", "node", name, f"{_MARK}={options['purpose']}")
        kubectl.require("cordon", name)


def uncordon(run: Run, options: Mapping[str, Any]) -> None:
    kubectl, name, node = _node(options)
    if lookup(node, ("metadata", "labels", rules.OUR_NODES)) == "paused" and run.act("start the device plugin again"):
        kubectl.require("label", "--overwrite", "node", name, f"{rules.OUR_NODES}=true")
    if lookup(node, ("metadata", "annotations", _MARK)) == options["purpose"] and run.act(f"uncordon {name}"):
        _require_ready(name, options)
        kubectl.require("uncordon", name)
        kubectl.require("annotate", "node", name, f"{_MARK}-")


def _require_ready(name: str, options: Mapping[str, Any]) -> None:
    def is_ready() -> bool:
        conditions = lookup(_node(options)[2], ("status", "conditions"), [])
        return any(one["type"] == "Ready" and one["status"] == "True" for one in conditions)

    if not commands.wait_until(is_ready, _READY_SECONDS, 2):
        raise GpufleetError(f"{name} is not Ready, and stays cordoned. See its kubelet's journal, and run again.")


def wait(run: Run, options: Mapping[str, Any]) -> dict[str, Any]:
    """Once no pod is in the way, our plugin is paused, as it holds the driver open."""
    kubectl, name, node = _node(options)

    def pods() -> list[Table]:
        return kubectl.items(
            "pods", "-A", f"--field-selector=spec.nodeName={name},status.phase!=Succeeded,status.phase!=Failed"
        )

    def left() -> list[str]:
        return [f"pod {pod}" for pod in rules.in_the_way(pods(), options["every"])]

    for pod in rules.in_the_way(pods(), options["every"]) if options["kill"] else ():
        if run.act(f"delete the pod {pod}"):
            kubectl.require("delete", "pod", "--wait=false", "--ignore-not-found", "--namespace", *pod.split("/"))
    is_free = commands.wait_until(lambda: not left(), min(options["seconds"], _ROUND_SECONDS), 2)
    plugin = lookup(node, ("metadata", "labels", rules.OUR_NODES))
    if is_free and options["seconds"] and plugin in ("true", "paused"):
        if plugin == "true" and run.act("pause the device plugin"):
            kubectl.require("label", "--overwrite", "node", name, f"{rules.OUR_NODES}=paused")
        if not commands.wait_until(
            lambda: not any(p["metadata"]["name"].startswith(rules.PLUGIN) for p in pods()), 90, 1
        ):
            return {"work": [*left(), "the device plugin's pod"]}
    return {"work": left()}


def remove(run: Run, options: Mapping[str, Any]) -> None:
    """The plugin goes with the last node. A class that someone else made stays."""
    kubectl, name, node = _node(options)
    labels = [rules.OUR_NODES, *(f"{rules.RESOURCE}.{part}" for part in ("present", "product", "count"))]
    present = node["metadata"].get("labels", {})
    labels = labels[:1] if "nvidia.com/gfd.timestamp" in present else labels
    if rules.OUR_NODES in present and run.act(f"take the labels off {name}"):
        kubectl.require("label", "node", name, *(f"{label}-" for label in labels))
    if any(one["metadata"]["name"] != name for one in kubectl.items("nodes", f"--selector={rules.OUR_NODES}")):
        return
    for kind, title in (("daemonset", rules.PLUGIN), ("configmap", rules.PLUGIN), ("runtimeclass", "nvidia")):
        place = f"--namespace={rules.NAMESPACE}"
        for one in kubectl.items(kind, place, "--show-managed-fields", f"--field-selector=metadata.name={title}"):
            is_ours = any(entry["manager"] == "gpufleet" for entry in one["metadata"].get("managedFields", []))
            if is_ours and run.act(f"delete the {kind} {title}"):
                kubectl.require("delete", "--ignore-not-found", place, kind, title)
