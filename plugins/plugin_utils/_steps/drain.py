"""Takes a node out of service in its schedulers and Kubernetes, waits for its work, and puts it back.

`purpose` is the playbook's, and marks the drain as its own. The steps for Kubernetes are delegated to `kubectl_host`.
"""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from typing import Any

from ...module_utils._base import printable
from ...module_utils._kubernetes.settings import KubernetesSettings
from .. import _declarations
from .._step_action import Result, StepAction
from .._summary.account import Kind

_SECONDS_TO_DIE, _LATE_ROUND_SECONDS = 180, 20


def drain(step: StepAction, purpose: str, reason: str) -> Result:
    result = step.call("_drain.drain.drain", {"purpose": purpose, "why": reason}, heeds_lock=not step.check_mode)
    return {**result, "kubectl_host": kubectl_host(step)}


def resume(step: StepAction, purpose: str, ran_slurmd: bool = False) -> Result:
    arguments = {"purpose": purpose, "ran_slurmd": ran_slurmd}
    result = step.call("_drain.drain.resume", arguments, heeds_lock=not step.check_mode)
    return {**result, "kubectl_host": kubectl_host(step)}


def wait(step: StepAction, for_reboot: bool = False) -> Result:
    return wait_in_rounds(step, "_drain.drain.wait", {"every": for_reboot}, heeds_lock=not step.check_mode)


def look(step: StepAction, for_reboot: bool = False) -> Result:
    """Look once at the node's jobs and containers, and give the fields of `Outlook`."""
    result = step.call("_drain.drain.outlook", {"every": for_reboot})
    return {**result, "kubectl_host": kubectl_host(step)}


def look_for_pods(step: StepAction, for_reboot: bool = False) -> Result:
    """Look once at the node's pods, and at which nodes of its cluster are cordoned."""
    return step.call("_kubernetes.cordon.outlook", {"target": _target(step), "every": for_reboot})


def out_of_service(step: StepAction) -> Result:
    """Ask this node's schedulers which of all their nodes are out of service, and for which purpose of ours."""
    return step.call("_drain.drain.out_of_service")


def cordon(step: StepAction, purpose: str) -> Result:
    return step.call("_kubernetes.cordon.cordon", {"target": _target(step), "purpose": purpose})


def uncordon(step: StepAction, purpose: str) -> Result:
    return step.call("_kubernetes.cordon.uncordon", {"target": _target(step), "purpose": purpose})


def wait_for_pods(step: StepAction, for_reboot: bool = False) -> Result:
    arguments = {"target": _target(step), "every": for_reboot}
    return wait_in_rounds(step, "_kubernetes.cordon.wait", arguments, heeds_lock=False)


def leave_kubernetes(step: StepAction) -> Result:
    return step.call("_kubernetes.cordon.remove", {"target": _target(step)})


def kubectl_host(step: StepAction) -> str:
    """Name the host that can cordon this node, or nothing where the run has no Kubernetes to tell."""
    if not step.situation.manages_kubernetes:
        return ""
    groups = step.variables["groups"]
    candidates = groups.get("kubernetes_controllers") or groups["kubernetes_nodes"]
    return _kubernetes_settings(step).control_host or str(candidates[0])


def _kubernetes_settings(step: StepAction) -> KubernetesSettings:
    names = {"kubernetes_gpu_control_host", "kubernetes_gpu_kubeconfig", "kubernetes_gpu_node_name"}
    return _declarations.read(KubernetesSettings, names & step.variables.keys(), step.variable)


def _target(step: StepAction) -> dict[str, str]:
    """Name the node for kubectl. The summary has the step under that node, wherever it runs."""
    step.subject = step.variables["inventory_hostname"]
    settings = _kubernetes_settings(step)
    return {"kubeconfig": settings.kubeconfig, "node_name": settings.node_name, "host_name": step.notes.host_name}


def wait_in_rounds(step: StepAction, function: str, arguments: Mapping[str, Any], *, heeds_lock: bool) -> Result:
    """Call `function` until it reports no work or the time is up, with a line of progress after each round."""
    limit, may_kill = step.shared.drain_timeout, step.shared.drain_kill

    def one_round(*, kill: bool, seconds: int) -> Result:
        return step.call(function, {**arguments, "kill": kill, "seconds": seconds}, heeds_lock=heeds_lock)

    if step.check_mode:
        result = one_round(kill=may_kill, seconds=0)
        if result.get("work") and step.variables.get("ansible_check_mode"):  # and not only a real run's rehearsal
            then = ", and then end it" if may_kill else ""
            work = printable.line(", ".join(result["work"]), 300)
            step.tell(Kind.INTERRUPTION, f"wait up to {limit} s for the work in the way{then}: {work}")
        return result
    start, playbook = time.monotonic(), os.getppid()
    last_moment = limit + _SECONDS_TO_DIE if may_kill else limit
    actions: list[str] = []
    while os.getppid() == playbook:  # this worker outlives a playbook that was killed
        remaining = start + limit - time.monotonic()
        if remaining > 0:
            result = one_round(kill=False, seconds=max(1, int(remaining)))
        else:
            result = one_round(kill=may_kill, seconds=_LATE_ROUND_SECONDS)
        actions += result.get("actions", [])
        result |= {"actions": actions, "changed": bool(actions)}
        if result.get("failed") or not result["work"]:
            return result
        work = printable.line(", ".join(result["work"]), 300)
        spent = time.monotonic() - start
        if spent >= last_moment:
            remedy = "Raise gpufleet_drain_timeout, or set gpufleet_drain_kill"
            return {**result, "failed": True, "msg": f"After {spent:.0f} s the node still has {work}. {remedy}."}
        step._display.display(f"{step.variables['inventory_hostname']}: {spent:.0f} of {limit} s, waiting for {work}")
    return {
        "failed": True,
        "msg": "ansible-playbook has ended, so the wait for the node's work was given up. Run again.",
    }
