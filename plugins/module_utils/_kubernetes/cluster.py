"""The kubernetes_gpu role's work through the cluster's API."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from typing import Any

from .._base import commands
from .._base.data import Table, lookup
from .._base.errors import GpufleetError
from .._base.run import Run
from .._editors import hostlist
from . import kubernetes_rules as rules
from .kubectl import Kubectl

_PATIENCE = 20  # before a plugin that offers the wrong devices is restarted


def survey(run: Run, options: Mapping[str, Any]) -> dict[str, Any]:
    rules.check(options["settings"])
    kubectl = Kubectl(options["settings"]["kubeconfig"])
    owners = rules.others_work(kubectl.items("clusterpolicies.nvidia.com"), kubectl.items("daemonsets", "-A"))
    nodes, hosts = kubectl.items("nodes"), {host.lower().partition(".")[0] for host in options["hosts"]}
    engines = {node["metadata"]["name"]: _engine(node) for node in nodes}
    ours = [
        n
        for n in nodes
        if n["metadata"]["name"].partition(".")[0] in hosts or rules.OUR_NODES in n["metadata"].get("labels", {})
    ]
    classes = kubectl.items("runtimeclasses", "--field-selector=metadata.name=nvidia")
    if classes and classes[0]["handler"] != "nvidia" and "toolkit" not in owners:
        raise GpufleetError(
            f"The RuntimeClass nvidia names the handler {classes[0]['handler']}. Delete it, or rename it."
        )
    # Docker has no runtime classes.
    return {"cluster": {"owners": owners, "engines": engines, "has_class": "docker" not in map(_engine, ours)}}


def _engine(node: Table) -> str:
    version = lookup(node, ("status", "nodeInfo", "containerRuntimeVersion"), "")
    return str(version.partition(":")[0].replace("-", ""))


def deploy(run: Run, options: Mapping[str, Any]) -> dict[str, Any]:
    settings, cluster, members = options["settings"], options["cluster"], options["nodes"]
    kubectl, owners = Kubectl(settings["kubeconfig"]), cluster["owners"]
    wanted = [rules.runtime_class()] * (cluster["has_class"] and "toolkit" not in owners)
    if "plugin" not in owners:
        present = _named(kubectl, "DaemonSet", rules.PLUGIN)
        has_mig = settings["mig_strategy"] != "none" and rules.serves_mig(members, present)
        wanted += rules.plugin(settings, cluster["has_class"], has_mig)
    for one in wanted:
        name, kind = one["metadata"]["name"], one["kind"]
        live = _named(kubectl, kind, name)
        if not rules.contains(live, [one]) and run.act(f"{'change' if live else 'create'} the {kind} {name}"):
            kubectl.apply(one)
    if "GPU Operator" not in "".join(owners.values()):
        _label(run, kubectl, members, "plugin" not in owners)
    if "plugin" in owners and settings["isolate"]:
        run.pending.append(
            f"{owners['plugin']} offers the GPUs, and was left alone. Whether a pod that asks for none can get one is "
            "up to its settings."
        )
    if not (run.check_mode and (run.actions or any(member["is_behind"] for member in members))):
        _verify(run, kubectl, [member for member in members if not member["is_pending"]], settings, "plugin" in owners)
    return {"held": _not_to_isolate(run, kubectl, members, settings["timeout"])}


def _named(kubectl: Kubectl, kind: str, name: str) -> list[Table]:
    return kubectl.items(kind, f"--namespace={rules.NAMESPACE}", f"--field-selector=metadata.name={name}")


def _not_to_isolate(run: Run, kubectl: Kubectl, members: Sequence[Table], timeout: int) -> list[str]:
    if not (names := {member["name"] for member in members if member["needs_isolation"]}) or run.check_mode:
        return []
    kubectl.run(
        "rollout",
        "status",
        f"--namespace={rules.NAMESPACE}",
        f"daemonset/{rules.PLUGIN}",
        f"--timeout={timeout}s",
        timeout=timeout + 9,
    )
    pods = kubectl.items("pods", "-A", "--field-selector=status.phase=Running")
    if held := hostlist.in_order(names & rules.nodes_with_earlier_pods(pods)):
        run.pending.append(
            f"keeping GPUs from pods that ask for none on {hostlist.fold(held)}, where pods from before would lose "
            "theirs at a restart. Run again once those have ended."
        )
    return held


def _label(run: Run, kubectl: Kubectl, members: Sequence[Table], runs_plugin: bool) -> None:
    present = {node["metadata"]["name"]: node["metadata"].get("labels", {}) for node in kubectl.items("nodes")}
    alike: dict[tuple[str, ...], list[str]] = {}
    for member in members:
        labels = rules.labels(member["gpus"], present[member["name"]], runs_plugin)
        alike.setdefault(tuple(f"{key}={value}" for key, value in labels.items()), []).append(member["name"])
    for pairs, names in alike.items():
        if pairs and run.act(f"label {hostlist.fold(names)} with {' '.join(pairs)}"):
            kubectl.require("label", "--overwrite", "nodes", *names, *pairs)


def _verify(run: Run, kubectl: Kubectl, members: Sequence[Table], settings: Mapping[str, Any], is_theirs: bool) -> None:
    expected = {member["name"]: {} if is_theirs else rules.resources(member["gpus"], settings) for member in members}
    wrong: dict[str, dict[str, int]] = {}

    def is_right() -> bool:
        offered = {node["metadata"]["name"]: rules.allocatable(node) for node in kubectl.items("nodes")}
        wrong.clear()
        wrong.update({n: offered[n] for n, own in expected.items() if (offered[n] != own if own else not offered[n])})
        return not wrong

    deadline, has_changed = time.monotonic() + settings["timeout"], bool(run.actions)
    if not (is_theirs or commands.wait_until(is_right, _PATIENCE * has_changed, 1)):
        # It looks at the GPUs once, and so misses a new MIG layout. Pods that have GPUs keep them.
        for pod in _plugins(kubectl, wrong):
            if pod["status"]["phase"] == "Running" and run.act(f"restart the plugin on {pod['spec']['nodeName']}"):
                kubectl.require(
                    "delete", "pod", f"--namespace={rules.NAMESPACE}", "--wait=false", pod["metadata"]["name"]
                )
    if (run.check_mode and run.actions) or commands.wait_until(
        is_right, (deadline - time.monotonic()) * (not run.check_mode), 1
    ):
        return
    name = next(iter(wrong))
    raise GpufleetError(
        f"{hostlist.fold(wrong)} do not offer their GPUs. {name} has {wrong[name] or 'none'} allocatable, and should "
        f"have {expected[name] or 'some'}. {_plugins_state(kubectl, name)}"
    )


def _plugins(kubectl: Kubectl, nodes: Mapping[str, Any]) -> list[Table]:
    pods = kubectl.items("pods", f"--namespace={rules.NAMESPACE}", f"--selector=app.kubernetes.io/name={rules.PLUGIN}")
    return [pod for pod in pods if pod["spec"].get("nodeName") in nodes]


def _plugins_state(kubectl: Kubectl, node: str) -> str:
    for pod in _plugins(kubectl, {node: None}):
        waiting = lookup(pod, ("status", "containerStatuses", 0, "state", "waiting"), {})
        log = kubectl.run("logs", f"--namespace={rules.NAMESPACE}", "--tail=5", pod["metadata"]["name"]).tail(5)
        return f"Its plugin is {pod['status']['phase']}: {' '.join(waiting.values())}\n{log}"
    return "It has no pod of gpufleet's plugin. Run `gpufleet doctor` there."
