"""Surveys a cluster, deploys the device plugin and labels the nodes. It runs where kubectl is."""

from __future__ import annotations

import time
from collections.abc import Collection, Sequence

from .._base import commands
from .._base.data import Table, lookup
from .._base.errors import GpufleetError
from .._base.run import Run
from .._editors import hostlist
from . import kubernetes_rules
from .kubectl import Kubectl
from .kubernetes_rules import NAMESPACE, PLUGIN, Cluster, Member
from .settings import KubernetesSettings

_PATIENCE_SECONDS = 20  # before a plugin that offers the wrong devices is restarted
_IN_NAMESPACE = f"--namespace={NAMESPACE}"


def survey(settings: KubernetesSettings, hosts: list[str]) -> dict[str, Cluster]:
    if settings.time_slices < 1:
        raise GpufleetError("kubernetes_gpu_time_slices must be at least 1, which means that GPUs are not shared.")
    kubectl = Kubectl(settings.kubeconfig)
    policies = kubectl.items("clusterpolicies.nvidia.com")
    owners = kubernetes_rules.others_work(policies, kubectl.items("daemonsets", "-A"))
    short_names = {host.lower().partition(".")[0] for host in hosts}
    engines, our_engines = {}, set()
    for node in kubectl.items("nodes"):
        name = node["metadata"]["name"]
        engines[name] = _engine(node)
        if name.partition(".")[0] in short_names or kubernetes_rules.OUR_NODES in node["metadata"].get("labels", {}):
            our_engines.add(engines[name])
    classes = kubectl.items("runtimeclasses", "--field-selector=metadata.name=nvidia")
    if classes and classes[0]["handler"] != "nvidia" and "toolkit" not in owners:
        raise GpufleetError(
            f"The RuntimeClass nvidia names the handler {classes[0]['handler']}, and the role needs the handler "
            "nvidia. Once no pod uses that class, run `kubectl delete runtimeclass nvidia`."
        )
    return {"cluster": Cluster(owners, engines, has_class="docker" not in our_engines)}


def _engine(node: Table) -> str:
    version = lookup(node, ("status", "nodeInfo", "containerRuntimeVersion"), "")
    return str(version.partition(":")[0].replace("-", ""))


def deploy(run: Run, settings: KubernetesSettings, cluster: Cluster, members: list[Member]) -> dict[str, list[str]]:
    """Have the members' GPUs offered, and name those that are `held` back from isolation."""
    kubectl = Kubectl(settings.kubeconfig)
    plugin_owner = cluster.owners.get("plugin")
    wanted = [kubernetes_rules.runtime_class()] if cluster.has_class and "toolkit" not in cluster.owners else []
    if not plugin_owner:
        present = _named(kubectl, "DaemonSet", PLUGIN)
        has_mig = settings.mig_strategy != "none" and kubernetes_rules.serves_mig(members, present)
        wanted += kubernetes_rules.plugin(settings, has_class=cluster.has_class, has_mig=has_mig)
    for one in wanted:
        name, kind = one["metadata"]["name"], one["kind"]
        live = _named(kubectl, kind, name)
        verb = "change" if live else "create"
        if not kubernetes_rules.contains(live, [one]) and run.act(f"{verb} the {kind} {name}"):
            kubectl.apply(one)
    if kubernetes_rules.OPERATOR not in cluster.owners.values():
        _label(run, kubectl, members, runs_plugin=not plugin_owner)
    if plugin_owner and settings.isolate:
        run.pending.append(
            f"keeping GPUs from pods that ask for none, since {plugin_owner} offers the GPUs, and was left alone. "
            "Isolate the GPUs in that plugin's own settings, and set kubernetes_gpu_isolate to false."
        )
    is_only_previewed = run.check_mode and (run.actions or any(member.is_behind for member in members))
    if not is_only_previewed:
        ready = [member for member in members if not member.is_pending]
        _verify(run, kubectl, ready, settings, runs_plugin=not plugin_owner)
    return {"held": _not_to_isolate(run, kubectl, members, settings.timeout)}


def _named(kubectl: Kubectl, kind: str, name: str) -> list[Table]:
    return kubectl.items(kind, _IN_NAMESPACE, f"--field-selector=metadata.name={name}")


def _not_to_isolate(run: Run, kubectl: Kubectl, members: Sequence[Member], timeout: int) -> list[str]:
    names = {member.name for member in members if member.needs_isolation}
    if not names or run.check_mode:
        return []
    kubectl.run("rollout", "status", _IN_NAMESPACE, f"daemonset/{PLUGIN}", f"--timeout={timeout}s", timeout=timeout + 9)
    pods = kubectl.items("pods", "-A", "--field-selector=status.phase=Running")
    held = hostlist.in_order(names & kubernetes_rules.nodes_with_earlier_pods(pods))
    if held:
        run.pending.append(
            f"keeping GPUs from pods that ask for none on {hostlist.fold(held)}, where older pods would lose their "
            "GPUs at a restart. Run again once those pods have ended."
        )
    return held


def _label(run: Run, kubectl: Kubectl, members: Sequence[Member], *, runs_plugin: bool) -> None:
    present = {node["metadata"]["name"]: node["metadata"].get("labels", {}) for node in kubectl.items("nodes")}
    alike: dict[tuple[str, ...], list[str]] = {}
    for member in members:
        labels = kubernetes_rules.labels_to_set(member.gpus, present[member.name], runs_plugin=runs_plugin)
        alike.setdefault(tuple(f"{key}={value}" for key, value in labels.items()), []).append(member.name)
    for pairs, names in alike.items():
        if pairs and run.act(f"label {hostlist.fold(names)} with {' '.join(pairs)}"):
            kubectl.require("label", "--overwrite", "nodes", *names, *pairs)


def _verify(
    run: Run, kubectl: Kubectl, members: Sequence[Member], settings: KubernetesSettings, *, runs_plugin: bool
) -> None:
    """Wait until the members offer their GPUs. From someone else's plugin, any amount will do."""
    expected = {one.name: kubernetes_rules.resources(one.gpus, settings) if runs_plugin else {} for one in members}
    wrong: dict[str, dict[str, int]] = {}  # what those nodes offered at the last look

    def is_right() -> bool:
        offered = {node["metadata"]["name"]: kubernetes_rules.allocatable(node) for node in kubectl.items("nodes")}
        wrong.clear()
        for name, amounts in expected.items():
            if not offered[name] or (amounts and offered[name] != amounts):
                wrong[name] = offered[name]
        return not wrong

    deadline = time.monotonic() + settings.timeout
    if runs_plugin and not commands.wait_until(is_right, _PATIENCE_SECONDS if run.actions else 0, 1):
        # It looks at the GPUs once, and so misses a new MIG layout. Pods that have GPUs keep them.
        for pod in _plugins(kubectl, wrong):
            if pod["status"]["phase"] == "Running" and run.act(
                f"restart the plugin on {pod['spec']['nodeName']}", interrupts=True
            ):
                kubectl.require("delete", "pod", _IN_NAMESPACE, "--wait=false", pod["metadata"]["name"])
    if run.check_mode and run.actions:
        return
    if commands.wait_until(is_right, 0 if run.check_mode else deadline - time.monotonic(), 1):
        return
    name = next(iter(wrong))
    raise GpufleetError(
        f"Kubernetes does not offer the expected GPUs on {hostlist.fold(wrong)}. {name} has {wrong[name] or 'none'} "
        f"allocatable, and should have {expected[name] or 'some'}. {_plugins_state(kubectl, name)}"
    )


def _plugins(kubectl: Kubectl, nodes: Collection[str]) -> list[Table]:
    pods = kubectl.items("pods", _IN_NAMESPACE, f"--selector=app.kubernetes.io/name={PLUGIN}")
    return [pod for pod in pods if pod["spec"].get("nodeName") in nodes]


def _plugins_state(kubectl: Kubectl, node: str) -> str:
    for pod in _plugins(kubectl, [node]):
        waiting = lookup(pod, ("status", "containerStatuses", 0, "state", "waiting"), {})
        log = kubectl.run("logs", _IN_NAMESPACE, "--tail=5", pod["metadata"]["name"]).tail(5)
        return f"The device plugin on {node} is {pod['status']['phase']}: {' '.join(waiting.values())}\n{log}"
    return f"{node} has no pod of gpufleet's device plugin. Run `gpufleet doctor` there."
