"""Taking a node out of service in Kubernetes, and putting it back. It runs where kubectl is."""

from __future__ import annotations

from typing import Any, NamedTuple

from .._base import commands
from .._base.data import Table, lookup
from .._base.errors import GpufleetError
from .._base.run import Run
from .kubectl import Kubectl
from .kubernetes_rules import NAMESPACE, OUR_NODES, PLUGIN, RESOURCE, in_the_way
from .node import node_name

_MARK = "gpufleet/cordoned"
_PLUGIN_LABEL = ("metadata", "labels", OUR_NODES)
_ROUND_SECONDS, _READY_SECONDS, _PLUGIN_SECONDS = 20, 300, 90


class Target(NamedTuple):
    """The node in question, and how to reach its cluster."""

    kubeconfig: str
    node_name: str  # empty finds it by the host's name
    host_name: str


def _node(target: Target) -> tuple[Kubectl, str, Table]:
    kubectl = Kubectl(target.kubeconfig)
    nodes = {node["metadata"]["name"]: node for node in kubectl.items("nodes")}
    name = node_name(target.node_name, nodes, target.host_name)
    return kubectl, name, nodes[name]


def cordon(run: Run, target: Target, purpose: str) -> None:
    kubectl, name, node = _node(target)
    if not node["spec"].get("unschedulable") and run.act(f"cordon {name}", interrupts=True):
        kubectl.require("annotate", "--overwrite", "node", name, f"{_MARK}={purpose}")
        kubectl.require("cordon", name)


def uncordon(run: Run, target: Target, purpose: str) -> None:
    kubectl, name, node = _node(target)
    if lookup(node, _PLUGIN_LABEL) == "paused" and run.act("start the device plugin again"):
        kubectl.require("label", "--overwrite", "node", name, f"{OUR_NODES}=true")
    if lookup(node, ("metadata", "annotations", _MARK)) == purpose and run.act(f"uncordon {name}"):
        _require_ready(name, target)
        kubectl.require("uncordon", name)
        kubectl.require("annotate", "node", name, f"{_MARK}-")


def _require_ready(name: str, target: Target) -> None:
    def is_ready() -> bool:
        conditions = lookup(_node(target)[2], ("status", "conditions"), [])
        return any(one["type"] == "Ready" and one["status"] == "True" for one in conditions)

    if not commands.wait_until(is_ready, _READY_SECONDS, 2):
        raise GpufleetError(f"{name} is not Ready, and stays cordoned. See its kubelet's journal, and run again.")


def _pods(kubectl: Kubectl, name: str) -> list[Table]:
    selector = f"spec.nodeName={name},status.phase!=Succeeded,status.phase!=Failed"
    return kubectl.items("pods", "-A", f"--field-selector={selector}")


def outlook(target: Target, *, every: bool) -> dict[str, Any]:
    """List the pods in the way, and the cluster's cordoned nodes with our purpose for each. It changes nothing."""
    kubectl = Kubectl(target.kubeconfig)
    nodes = {node["metadata"]["name"]: node for node in kubectl.items("nodes")}
    name = node_name(target.node_name, nodes, target.host_name)
    mark = ("metadata", "annotations", _MARK)
    cordoned = {other: lookup(node, mark, "") for other, node in nodes.items() if node["spec"].get("unschedulable")}
    return {
        "work": [f"pod {pod}" for pod in in_the_way(_pods(kubectl, name), every=every)],
        "is_out": name in cordoned,
        "purpose": cordoned.get(name, ""),
        "names": [name],
        "cordoned": cordoned,
    }


def wait(run: Run, target: Target, *, every: bool, kill: bool, seconds: int) -> dict[str, list[str]]:
    """Wait one round for the pods in the way, and then pause our plugin, which holds the driver open."""
    kubectl, name, node = _node(target)

    def pods() -> list[Table]:
        return _pods(kubectl, name)

    def left() -> list[str]:
        return [f"pod {pod}" for pod in in_the_way(pods(), every=every)]

    def plugin_is_gone() -> bool:
        return not any(pod["metadata"]["name"].startswith(PLUGIN) for pod in pods())

    if kill:
        for pod in in_the_way(pods(), every=every):
            if run.act(f"delete the pod {pod}", interrupts=True):
                kubectl.require("delete", "pod", "--wait=false", "--ignore-not-found", "--namespace", *pod.split("/"))
    is_free = commands.wait_until(lambda: not left(), min(seconds, _ROUND_SECONDS), 2)
    plugin = lookup(node, _PLUGIN_LABEL)
    if is_free and seconds and plugin in ("true", "paused"):
        if plugin == "true" and run.act("pause the device plugin", interrupts=True):
            kubectl.require("label", "--overwrite", "node", name, f"{OUR_NODES}=paused")
        if not commands.wait_until(plugin_is_gone, _PLUGIN_SECONDS, 1):
            return {"work": [*left(), "the device plugin's pod"]}
    return {"work": left()}


def remove(run: Run, target: Target) -> None:
    """Take our labels off the node. The plugin goes with the last node, and a class that another made stays."""
    kubectl, name, node = _node(target)
    present = node["metadata"].get("labels", {})
    labels = [OUR_NODES]
    if "nvidia.com/gfd.timestamp" not in present:  # or the rest are those of NVIDIA's feature discovery
        labels += [f"{RESOURCE}.{part}" for part in ("present", "product", "count")]
    if OUR_NODES in present and run.act(f"take the labels off {name}"):
        kubectl.require("label", "node", name, *(f"{label}-" for label in labels))
    if any(one["metadata"]["name"] != name for one in kubectl.items("nodes", f"--selector={OUR_NODES}")):
        return
    for kind, title in (("daemonset", PLUGIN), ("configmap", PLUGIN), ("runtimeclass", "nvidia")):
        place = f"--namespace={NAMESPACE}"
        for one in kubectl.items(kind, place, "--show-managed-fields", f"--field-selector=metadata.name={title}"):
            is_ours = any(entry["manager"] == "gpufleet" for entry in one["metadata"].get("managedFields", []))
            if is_ours and run.act(f"delete the {kind} {title}"):
                kubectl.require("delete", "--ignore-not-found", place, kind, title)
