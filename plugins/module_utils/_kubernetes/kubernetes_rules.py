"""Decides what a cluster needs to schedule GPUs, and what of it others already provide."""

from __future__ import annotations

import hashlib
import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from .._base.data import Table, lookup
from .._base.errors import GpufleetError
from .settings import KubernetesSettings

PLUGIN = "gpufleet-device-plugin"
NAMESPACE = "kube-system"
RUNTIME_CLASS = "nvidia"  # and its handler
OPERATOR = "the GPU Operator"
OUR_NODES = "gpufleet/device-plugin"
RESOURCE = "nvidia.com/gpu"
_PODS = {"app.kubernetes.io/name": PLUGIN}
_SOCKETS = "/var/lib/kubelet/device-plugins"
_OFFERS_GPUS = re.compile(r"nvidia-(gpu-)?device-plugin|(?<!rocm/)\bk8s-device-plugin[:@]|dra-driver-(nvidia-)?gpu")
_SWAP = re.compile(r"^(?=[ \t]*[^#\s]\S*[ \t]+\S+[ \t]+swap(?![^\s])(?![ \t]+(?:\S*,)?noauto\b))", re.M)
FROM_MOUNTS = {"accept-nvidia-visible-devices-as-volume-mounts": True}
NOT_FROM_VARIABLE = {"accept-nvidia-visible-devices-envvar-when-unprivileged": False}


class Cluster(NamedTuple):
    owners: dict[str, str]  # who manages the "toolkit" and the "plugin", where it is not us
    engines: dict[str, str]  # by node
    has_class: bool  # Docker has no runtime classes


class Member(NamedTuple):
    """A node of this run that has GPUs."""

    name: str
    gpus: list[Table]  # each with its model and mig, as in the facts
    is_behind: bool = False  # it has just changed, or in check mode would have
    is_pending: bool = False  # its GPUs cannot be offered until a reboot or a restart that the roles have reported
    needs_isolation: bool = False


def others_work(policies: Sequence[Table], daemon_sets: Sequence[Table]) -> dict[str, str]:
    """Find who manages the toolkit and the plugin, where it is not us."""
    owners = {
        part: OPERATOR
        for part, key in (("toolkit", "toolkit"), ("plugin", "devicePlugin"))
        if any(lookup(policy, ("spec", key, "enabled"), True) for policy in policies)
    }
    for one in daemon_sets:
        images = " ".join(c.get("image", "") for c in lookup(one, ("spec", "template", "spec", "containers"), []))
        name = one["metadata"]["name"]
        has_pods = lookup(one, ("status", "desiredNumberScheduled")) != 0
        if name != PLUGIN and has_pods and _OFFERS_GPUS.search(f"{name} {images}") and "feature-discovery" not in name:
            owners.setdefault("plugin", f"the DaemonSet {one['metadata']['namespace']}/{name}")
    return owners


def runtime_class() -> Table:
    metadata = {"name": RUNTIME_CLASS}
    return {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": metadata, "handler": RUNTIME_CLASS}


def plugin(settings: KubernetesSettings, *, has_class: bool, has_mig: bool) -> list[Table]:
    config = json.dumps(_plugin_config(settings), indent=1)
    metadata = {"name": PLUGIN, "namespace": NAMESPACE}
    variables = {"CONFIG_FILE": "/config/config.yaml", "NVIDIA_MIG_MONITOR_DEVICES": "all"}
    # With that capability, the toolkit heeds this one pod's NVIDIA_VISIBLE_DEVICES.
    security: Table = {"capabilities": {"add": ["SYS_ADMIN"]}}
    if has_mig:  # from toolkit 1.18 on, NVIDIA_MIG_MONITOR_DEVICES no longer lets it read the instances
        security["privileged"] = True
    container = {
        "name": "plugin",
        "image": settings.plugin_image,
        "env": [{"name": name, "value": value} for name, value in variables.items()],
        "securityContext": security,
        "volumeMounts": [{"name": "sockets", "mountPath": _SOCKETS}, {"name": "config", "mountPath": "/config"}],
    }
    pod: Table = {
        "priorityClassName": "system-node-critical",
        "automountServiceAccountToken": False,
        "nodeSelector": {OUR_NODES: "true"},
        "tolerations": [{"operator": "Exists", "effect": "NoSchedule"}],
        "containers": [container],
        "volumes": [
            {"name": "sockets", "hostPath": {"path": _SOCKETS}},
            {"name": "config", "configMap": {"name": PLUGIN}},
        ],
    }
    if has_class:
        pod["runtimeClassName"] = RUNTIME_CLASS
    # The plugin reads its file once, so a new one has to change the pods.
    stamp = {"gpufleet/config": hashlib.sha256(config.encode()).hexdigest()[:16]}
    spec = {
        "selector": {"matchLabels": _PODS},
        "template": {"metadata": {"labels": _PODS, "annotations": stamp}, "spec": pod},
    }
    return [
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"config.yaml": config}},
        {"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": metadata, "spec": spec},
    ]


def serves_mig(members: Sequence[Member], daemon_sets: Sequence[Table]) -> bool:
    """Say whether a member has MIG, or the present plugin serves it, perhaps for a node outside this run."""
    place = ("spec", "template", "spec", "containers", 0, "securityContext", "privileged")
    has_mig = any(lookup(gpu, ("mig", "enabled")) for member in members for gpu in member.gpus)
    return has_mig or any(lookup(one, place) for one in daemon_sets)


def _plugin_config(settings: KubernetesSettings) -> Table:
    strategy = "volume-mounts" if settings.isolate else "envvar"
    config = {
        "version": "v1",
        "flags": {"migStrategy": settings.mig_strategy, "plugin": {"deviceListStrategy": strategy}},
    }
    if settings.time_slices == 1:
        return config
    resources = [{"name": RESOURCE, "replicas": settings.time_slices}]
    return {**config, "sharing": {"timeSlicing": {"failRequestsGreaterThanOne": True, "resources": resources}}}


def contains(live: Any, wanted: Any) -> bool:
    """Say whether `live` has all of `wanted`. It has more, since the server adds its defaults."""
    if isinstance(wanted, dict):
        return isinstance(live, dict) and all(contains(live.get(key), value) for key, value in wanted.items())
    if isinstance(wanted, list):
        return isinstance(live, list) and all(any(contains(have, item) for have in live) for item in wanted)
    return bool(live == wanted)


def labels_to_set(gpus: Sequence[Table], present: Mapping[str, str], *, runs_plugin: bool) -> dict[str, str]:
    wanted = {}
    if "nvidia.com/gfd.timestamp" not in present:  # GPU feature discovery keeps its own
        product = re.sub(r"[^\w.]+", "-", gpus[0]["model"] or "", flags=re.ASCII)[:63].strip("-._")
        wanted = {f"{RESOURCE}.present": "true", f"{RESOURCE}.product": product, f"{RESOURCE}.count": str(len(gpus))}
    if runs_plugin:
        wanted[OUR_NODES] = "true"
    return {name: value for name, value in wanted.items() if present.get(name) != value}


def resources(gpus: Sequence[Table], settings: KubernetesSettings) -> dict[str, int]:
    """Count what our plugin offers on a node with these GPUs."""
    strategy = settings.mig_strategy
    partitioned = [gpu for gpu in gpus if lookup(gpu, ("mig", "enabled")) and strategy != "none"]
    whole = len(gpus) - len(partitioned)
    profiles = [instance["profile"] for gpu in partitioned for instance in gpu["mig"]["instances"]]
    if strategy == "single" and profiles and (whole or len(set(profiles)) > 1):
        raise GpufleetError(
            "The MIG strategy single needs one profile on all of a node's GPUs. Set kubernetes_gpu_mig_strategy to "
            "mixed."
        )
    offered = Counter({RESOURCE: whole})
    for profile in profiles:
        offered[RESOURCE if strategy == "single" else f"nvidia.com/mig-{profile.replace('+', '.')}"] += 1
    offered[RESOURCE] *= settings.time_slices
    return {name: count for name, count in offered.items() if count}


def nodes_with_earlier_pods(pods: Sequence[Table]) -> set[str]:
    """Find the nodes where a pod may have had its GPUs from an earlier plugin, by the variable."""
    plugins = [pod for pod in pods if contains(pod["metadata"].get("labels"), _PODS)]
    plugin_start = {pod["spec"].get("nodeName"): pod["metadata"]["creationTimestamp"] for pod in plugins}
    return {
        pod["spec"]["nodeName"]
        for pod in filter(_asks_for_gpus, pods)
        if pod["metadata"]["creationTimestamp"] < plugin_start.get(pod["spec"].get("nodeName"), "")
    }


def _asks_for_gpus(pod: Table) -> bool:
    limits = (lookup(one, ("resources", "limits"), {}) for one in pod["spec"]["containers"])
    return bool(pod["spec"].get("resourceClaims")) or any("nvidia.com/" in name for own in limits for name in own)


def in_the_way(pods: Sequence[Table], *, every: bool) -> list[str]:
    """Name the pods that a drain waits for. Those of DaemonSets and the node's static ones never end."""
    return [
        f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"
        for pod in pods
        if lookup(pod, ("metadata", "ownerReferences", 0, "kind")) not in ("DaemonSet", "Node")
        and (every or _asks_for_gpus(pod))
    ]


def allocatable(node: Table) -> dict[str, int]:
    offered = lookup(node, ("status", "allocatable"), {})
    amounts = {name: re.sub("k$", "000", value) for name, value in offered.items() if name.startswith("nvidia.com/")}
    return {name: int(value) for name, value in amounts.items() if value != "0"}


def without_swap(fstab: str) -> str:
    """Comment out the swap that starts at boot."""
    return _SWAP.sub("# ", fstab)
