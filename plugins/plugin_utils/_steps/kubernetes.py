"""The steps of the role kubernetes_gpu. `survey` and `deploy` run once, on the host that has kubectl."""

from __future__ import annotations

from ...module_utils._kubernetes.settings import KubernetesSettings
from .._step_action import Result, StepAction, skipped

ROLE = "kubernetes_gpu"
_UNREACHABLE = "the cluster's control node cannot be reached"


def survey(step: StepAction) -> Result:
    arguments = {"settings": step.read(KubernetesSettings), "hosts": step.variable("ansible_play_hosts_all")}
    pending = (
        "setting up GPUs in Kubernetes, since its control node {host} cannot be reached. Run again once that host is "
        "back."
    )
    return step.call("_kubernetes.cluster.survey", arguments, if_unreachable=pending)


def prepare(step: StepAction, surveyed: Result) -> Result:
    notes = step.notes
    if surveyed.get("is_unreachable"):
        return skipped(_UNREACHABLE)
    if notes.is_taken:  # an upgrade may have paused its plugin
        return skipped(notes.skip)
    if notes.host_name and not notes.python:
        return skipped("it has no Python")
    arguments = {"settings": step.read(KubernetesSettings), "cluster": surveyed["cluster"]}
    return step.call("_kubernetes.node.prepare", arguments)


def deploy(step: StepAction, surveyed: Result) -> Result:
    if surveyed.get("is_unreachable"):
        return skipped(_UNREACHABLE)
    step.concerns_cluster = True
    hosts = step.variables["hostvars"]
    prepared = [hosts[host].get("__kubernetes_gpu_prepared", {}) for host in step.variable("ansible_play_batch")]
    members = [result["member"] for result in prepared if "member" in result]
    arguments = {"settings": step.read(KubernetesSettings), "cluster": surveyed["cluster"], "members": members}
    return step.call("_kubernetes.cluster.deploy", arguments)


def isolate(step: StepAction) -> Result:
    return step.call("_kubernetes.node.isolate")
