"""The steps of remove.yml. `plan` is the result of `plan_slurm`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from .. import _run_identity
from .._step_action import Result, StepAction, skipped
from .drain import kubectl_host

_NO_FILES = "it gets none of Slurm's files back"


def survey(step: StepAction, is_drained: bool = False) -> Result:
    result = _call(step, "_remove.node.survey", {"is_drained": is_drained}, is_before_lock=True)
    return {**result, "kubectl_host": kubectl_host(step), "in_slurm": step.host in _slurm_hosts(step)}


def plan_slurm(step: StepAction, is_drained: bool) -> Result:
    """Work out Slurm's files on its controller. That may be outside the play, so this only looks, and heeds no lock."""
    outside = _slurm_hosts_outside(step)
    if not step.variables["groups"].get("slurm_controllers") or outside == _slurm_hosts(step):
        return skipped("the play has no host of a cluster with a controller")
    return step.call(
        "_slurm.cluster.removal.plan",
        {"outside": sorted(outside), "is_drained": is_drained},
        keeps_record=False,
        if_unreachable="Slurm's files and hooks, since its controller {host} cannot be reached.",
    )


def lock(step: StepAction, plan: Result) -> Result:
    """Lock the node, unless Slurm's files could not be written on it."""
    if _restores_slurm(step, plan):
        checked = _call(step, "_slurm.cluster.removal.check", _files(plan), is_before_lock=True)
        if checked.get("failed"):
            return checked
    return _call(step, "_remove.node.lock", {}, is_before_lock=True)


def restore_slurm(step: StepAction, plan: Result) -> Result:
    if not _restores_slurm(step, plan):
        return skipped(_NO_FILES)
    return _call(step, "_slurm.cluster.removal.restore", _files(plan))


def restart_slurm(step: StepAction, plan: Result) -> Result:
    if not _restores_slurm(step, plan):
        return skipped(_NO_FILES)
    return _call(step, "_slurm.cluster.removal.restart", {})


def put_slurm_back(step: StepAction, plan: Result) -> Result:
    if not _restores_slurm(step, plan):
        return skipped(_NO_FILES)
    return _call(step, "_slurm.cluster.removal.put_back", {})


def review_slurm(step: StepAction, plan: Result, registered: Sequence[str]) -> Result:
    """Gather the rejections from each host's `registered` results, and say whether Slurm may still need our hooks."""
    hosts = [step.variables["hostvars"][host] for host in step.variable("ansible_play_batch")]
    results = [plan, *(host[name] for name in registered for host in hosts)]
    rejections = [result["rejection"] for result in results if "rejection" in result]
    texts = plan.get("texts")
    # A host that has dropped out may still have the files that name the hooks.
    is_pending = texts is None or bool(texts and _slurm_hosts_outside(step))
    return {"changed": False, "rejections": rejections, "is_pending": is_pending}


def remove(step: StepAction, slurm_is_pending: bool) -> Result:
    return _call(step, "_remove.node.remove", {"slurm_is_pending": slurm_is_pending})


def unlock(step: StepAction) -> Result:
    return _call(step, "_remove.node.unlock", {})


def _slurm_hosts(step: StepAction) -> set[str]:
    groups = step.variables["groups"]
    return {*groups.get("slurm_controllers", ()), *groups.get("slurm_nodes", ())}


def _slurm_hosts_outside(step: StepAction) -> set[str]:
    return _slurm_hosts(step).difference(step.variable("ansible_play_batch"))


def _restores_slurm(step: StepAction, plan: Result) -> bool:
    return bool(plan.get("texts")) and step.host in _slurm_hosts(step)


def _files(plan: Result) -> dict[str, Any]:
    return {"texts": plan["texts"], "earlier": plan["earlier"]}


def _call(step: StepAction, function: str, arguments: Mapping[str, Any], *, is_before_lock: bool = False) -> Result:
    may_displace = partial(_run_identity.may_displace, step, is_before_lock=is_before_lock)
    return step.call(function, arguments, keeps_record=False, heeds_lock=True, may_displace=may_displace)
