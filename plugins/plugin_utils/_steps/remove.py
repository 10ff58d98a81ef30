"""The steps of remove.yml. Slurm's part is done first, by one host for the whole cluster."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

from ...module_utils._base.errors import GpufleetError
from ...module_utils._system.settings import RemoveSettings
from .. import _run_identity
from .._step_action import Result, StepAction
from . import host, slurm
from . import slurm_subtracting as shared
from .drain import kubectl_host
from .slurm_subtracting import PLANNED

_UNREACHABLE = (
    "restoring Slurm's files and removing the hooks, since Slurm's controller {host} cannot be reached. Run again once "
    "it is back."
)
_GROUP = "gpufleet_remove"  # the hosts whose rehearsal has passed


def look(step: StepAction) -> Result:
    """Probe the host. One without a GPU is served too, so the summary is not told that it is skipped."""
    result = host.probe_for_gpus(step)
    if not step.notes.skip:
        result |= host.gather(step)
    return {**result, "python": step.notes.python}


def survey(step: StepAction, is_drained: bool = False) -> Result:
    _batch(step)  # a wrong variable is refused before any lock
    result = _call(step, "_remove.node.survey", {"is_drained": is_drained}, is_before_lock=not is_drained)
    return {**result, "kubectl_host": kubectl_host(step)}


def lock(step: StepAction) -> Result:
    return _call(step, "_remove.node.lock", {}, is_before_lock=True)


def order(step: StepAction) -> Result:
    """Choose the host that carries Slurm's part, and list those that need a drain, the soonest free first."""
    batch = list(step.variable("ansible_play_batch"))
    surveys = {name: step.variables["hostvars"][name]["__remove_survey"] for name in batch}
    draining = [name for name in batch if surveys[name]["needs_drain"]]
    draining.sort(key=lambda name: math.inf if surveys[name]["free_at"] is None else surveys[name]["free_at"])
    controller, members = slurm.controller_name(step), set(shared.members(step))
    candidates = [name for name in batch if controller and name in members]
    carrier = controller if controller in candidates else next(iter(candidates), "")
    return {"changed": False, "carrier": carrier, "draining": draining, "batch": _batch(step)}


def _batch(step: StepAction) -> int:
    if (count := step.read(RemoveSettings).remove_max_unavailable) < 1:
        raise GpufleetError(f"gpufleet_remove_max_unavailable is {count}. Give 1 or more.")
    return count


def look_at_slurm(step: StepAction) -> Result:
    """Ask the cluster's hosts for their files and jobs' modes. Without the controller, only the play's matter."""
    names = shared.members(step) if step.host == slurm.controller_name(step) else _in_play(step)
    result = shared.look(step, "removal.describe", names)
    return {**result, "in_play": [step.host] if shared.is_own_host_used(step) else []}


def plan_slurm(step: StepAction) -> Result:
    """Plan on the controller, which may be outside the play. The nodes that the role had added are drained first."""
    arguments = {**shared.for_plan(step), "in_play": _in_play(step)}
    planned = shared.on_controller(step, "removal.plan", {**arguments, "waits": True}, _UNREACHABLE)
    drained: Result = {}
    if planned.get("leaving"):
        step.tells_result = False
        drained = shared.drain_and_wait(step, planned, "gpufleet remove: the site's files do not have this node")
        if drained.get("failed"):
            return drained
        if not step.check_mode:
            planned = shared.on_controller(step, "removal.plan", {**arguments, "waits": False})
    more = {"is_restored": planned.get("is_restored", False)}
    instead = {
        "rehearsal.check_host": ("removal.check", more),
        "member.write": ("removal.write", more),
        "reloading.reload": ("removal.reload", more),
    }
    result = shared.for_change(step, planned, drained, instead)
    if "in_play" in result:
        result["in_play"] = [name for name in result["in_play"] if name not in result["left_out"]]
    return result


def leave_slurm(step: StepAction) -> Result:
    """Stop the slurmd of the hosts that are no nodes any more, and give what each host's own part needs to know."""
    planned = step.variables[PLANNED]
    left_out = planned.get("left_out", [])
    arguments = {"plan": planned.get("plan"), "is_restored": planned.get("is_restored", False)}
    part = {name: planned.get(name, True) for name in ("files_stay", "hooks_stay")}
    result = shared.leave(step, "removal.leave", arguments, left_out)
    has_no_answer = bool(planned.get("has_no_answer") or planned.get("is_unreachable"))
    return {**result, "part": part, "left_out": left_out, "has_no_answer": has_no_answer}


def remove(step: StepAction) -> Result:
    """Undo the node's own part. `may_resume` says whether Slurm can be asked about it, and it has a driver."""
    carrier = step.variables["__remove_order"]["carrier"]
    cluster = step.variables["hostvars"][carrier]["__remove_slurm"] if step.host in _in_play(step) and carrier else {}
    is_left_out = step.host in cluster.get("left_out", ())
    arguments = {
        "slurm": {} if is_left_out else cluster.get("part", {}),
        "metrics_file": str(step.variable("gpu_health_metrics_file") or ""),
    }
    needs_drain = step.variables["__remove_survey"]["needs_drain"]
    result = _call(
        step, f"_remove.node.{'preview_drained' if needs_drain and step.check_mode else 'remove'}", arguments
    )
    is_unknown = (is_left_out or cluster.get("has_no_answer")) and not needs_drain
    return {**result, "may_resume": not (result.get("driver_is_gone") or is_unknown)}


def unlock(step: StepAction) -> Result:
    return _call(step, "_remove.node.unlock", {})


def _in_play(step: StepAction) -> list[str]:
    return sorted(set(shared.members(step)).intersection(step.variables["groups"].get(_GROUP, ())))


def _call(step: StepAction, function: str, arguments: Mapping[str, Any], *, is_before_lock: bool = False) -> Result:
    may_displace = partial(
        _run_identity.may_displace, step, is_before_lock=is_before_lock, leaves_alone=("accept.yml",)
    )
    return step.call(function, arguments, keeps_record=False, heeds_lock=True, may_displace=may_displace)
