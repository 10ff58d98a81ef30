"""What a cluster needs to schedule GPUs, and what of it others already provide."""

from __future__ import annotations

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .._base.data import Table, lookup
from .._base.errors import GpufleetError
from .._engines.api import NAME

PLUGIN, NAMESPACE = "gpufleet-device-plugin", "kube-system"
OUR_NODES = "gpufleet/device-plugin"
RESOURCE = "nvidia.com/gpu"
_PODS = {"app.kubernetes.io/name": PLUGIN}
_SOCKETS = "/var/lib/kubelet/device-plugins"
_OFFERS_GPUS = re.compile(r"nvidia-(gpu-)?device-plugin|(?<!rocm/)\bk8s-device-plugin[:@]|dra-driver-(nvidia-)?gpu")
FROM_MOUNTS = {"accept-nvidia-visible-devices-as-volume-mounts": True}
NOT_FROM_VARIABLE = {"accept-nvidia-visible-devices-envvar-when-unprivileged": False}


def check(options: Mapping[str, Any]) -> None:
    if options["time_slices"] < 1:
        raise GpufleetError("kubernetes_gpu_time_slices must be at least 1, which means that GPUs are not shared.")


def others_work(policies: Sequence[Table], daemon_sets: Sequence[Table]) -> dict[str, str]:
    """Who manages the toolkit and the plugin, where it is not us."""
    owners = {
        part: "the GPU Operator"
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
    return {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": NAME}, "handler": NAME}


def plugin(options: Mapping[str, Any], has_class: bool, has_mig: bool = False) -> list[Table]:
    config = json.dumps(_plugin_config(options), indent=1)
    metadata = {"name": PLUGIN, "namespace": NAMESPACE}
    variables = {"CONFIG_FILE": "/config/config.yaml", "NVIDIA_MIG_MONITOR_DEVICES": "all"}
    # With that capability, the toolkit heeds this one pod's NVIDIA_VISIBLE_DEVICES.
    security: Table = {"capabilities": {"add": ["SYS_ADMIN"]}}
    if has_mig:  # from toolkit 1.18 on, NVIDIA_MIG_MONITOR_DEVICES no longer lets it read the instances
        security["privileged"] = True
    container = {
        "name": "plugin",
        "image": options["plugin_image"],
        "env": [{"name": name, "value": value} for name, value in variables.items()],
        "securityContext": security,
        "volumeMounts": [{"name": "sockets", "mountPath": _SOCKETS}, {"name": "config", "mountPath": "/config"}],
    }
    pod = {
        **({"runtimeClassName": NAME} if has_class else {}),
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


def serves_mig(members: Sequence[Table], daemon_sets: Sequence[Table]) -> bool:
    """The present plugin may serve a node with MIG that is outside this run."""
    place = ("spec", "template", "spec", "containers", 0, "securityContext", "privileged")
    has_mig = any(lookup(gpu, ("mig", "enabled")) for member in members for gpu in member["gpus"])
    return has_mig or any(lookup(one, place) for one in daemon_sets)


def _plugin_config(options: Mapping[str, Any]) -> Table:
    strategy = "volume-mounts" if options["isolate"] else "envvar"
    config = {
        "version": "v1",
        "flags": {"migStrategy": options["mig_strategy"], "plugin": {"deviceListStrategy": strategy}},
    }
    if options["time_slices"] == 1:
        return config
    resources = [{"name": RESOURCE, "replicas": options["time_slices"]}]
    return {**config, "sharing": {"timeSlicing": {"failRequestsGreaterThanOne": True, "resources": resources}}}


def contains(live: Any, wanted: Any) -> bool:
    """The server adds its defaults to what it is given."""
    if isinstance(wanted, dict):
        return isinstance(live, dict) and all(contains(live.get(key), value) for key, value in wanted.items())
    if isinstance(wanted, list):
        return isinstance(live, list) and all(any(contains(have, item) for have in live) for item in wanted)
    return bool(live == wanted)


def labels(gpus: Sequence[Mapping[str, Any]], present: Mapping[str, str], runs_plugin: bool) -> dict[str, str]:
    """Those to set. GPU feature discovery keeps its own."""
    product = re.sub(r"[^\w.]+", "-", gpus[0]["model"] or "", flags=re.ASCII)[:63].strip("-._")
    wanted = {f"{RESOURCE}.present": "true", f"{RESOURCE}.product": product, f"{RESOURCE}.count": str(len(gpus))}
    wanted = {} if "nvidia.com/gfd.timestamp" in present else wanted
    wanted |= {OUR_NODES: "true"} if runs_plugin else {}
    return {name: value for name, value in wanted.items() if present.get(name) != value}


def resources(gpus: Sequence[Mapping[str, Any]], options: Mapping[str, Any]) -> dict[str, int]:
    """What our plugin offers on a node with these."""
    strategy = options["mig_strategy"]
    profiles = [
        [one["profile"] for one in gpu["mig"]["instances"]] if lookup(gpu, ("mig", "enabled")) else None for gpu in gpus
    ]
    if (
        strategy == "single"
        and any(profiles)
        and (None in profiles or len({p for own in profiles for p in own or ()}) > 1)
    ):
        raise GpufleetError("The MIG strategy single needs one profile on all of a node's GPUs. Use mixed.")

    def names() -> Iterator[str]:
        for own in profiles:
            if own is None or strategy == "none":
                yield RESOURCE
            else:
                yield from (RESOURCE if strategy == "single" else f"nvidia.com/mig-{p.replace('+', '.')}" for p in own)

    return {name: n * options["time_slices"] ** (name == RESOURCE) for name, n in Counter(names()).items()}


def nodes_with_earlier_pods(pods: Sequence[Table]) -> set[str]:
    """Where a pod may have had its GPUs from an earlier plugin, by the variable."""
    plugins = {
        p["spec"].get("nodeName"): p["metadata"]["creationTimestamp"]
        for p in pods
        if contains(p["metadata"].get("labels"), _PODS)
    }
    return {
        pod["spec"]["nodeName"]
        for pod in pods
        if pod["metadata"]["creationTimestamp"] < plugins.get(pod["spec"].get("nodeName"), "") and _asks_for_gpus(pod)
    }


def _asks_for_gpus(pod: Table) -> bool:
    limits = (lookup(one, ("resources", "limits"), {}) for one in pod["spec"]["containers"])
    return bool(pod["spec"].get("resourceClaims")) or any("nvidia.com/" in name for own in limits for name in own)


def in_the_way(pods: Sequence[Table], every: bool) -> list[str]:
    """Those of DaemonSets and the node's static ones never end."""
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
