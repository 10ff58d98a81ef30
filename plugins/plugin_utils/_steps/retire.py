"""The steps of retire.yml. Those that take `plan`'s result find it registered, as the role slurm_gpu's do."""

from __future__ import annotations

from ...module_utils._base.errors import GpufleetError
from ...module_utils._slurm.cluster import retirement_rules
from ...module_utils._slurm.cluster.retirement_rules import UNCHANGED
from ...module_utils._system.settings import RetireSettings
from .. import _run_identity
from .._step_action import Result, StepAction
from .._summary.account import Kind
from . import host, slurm
from . import slurm_subtracting as shared
from .slurm_subtracting import HOSTS, PLANNED


def look(step: StepAction) -> Result:
    """Ask each host of the cluster which node it is."""
    names = retirement_rules.asked_names(step.read(RetireSettings).retire)
    if not (controller := slurm.controller_name(step)):
        raise GpufleetError(
            f"The group slurm_controllers is empty. {UNCHANGED} Put Slurm's controller into that group."
        )
    is_used = shared.is_own_host_used(step)
    if is_used:
        host.look_at_any(step)
    result = shared.look(step, "subtracting.describe", shared.members(step))
    if cause := result["causes"].get(controller):
        raise GpufleetError(f"Slurm's controller {controller} cannot be asked. {UNCHANGED} {cause}")
    return {**result, "names": names, "in_play": [step.host] if is_used else []}


def plan(step: StepAction) -> Result:
    """Refuse what would harm, drain the nodes and wait, and plan the files without those that are then free."""
    arguments = {**shared.for_plan(step), "names": step.variables[HOSTS]["names"]}
    planned = shared.on_controller(step, "retirement.plan", {**arguments, "waits": True})
    if planned.get("failed"):
        return planned
    _refuse_locked(step, planned)
    step.tells_result = False
    drained = shared.drain_and_wait(step, planned, "gpufleet retire: it leaves the cluster")
    if drained.get("failed"):
        return drained
    if not step.check_mode:
        planned = shared.on_controller(step, "retirement.plan", {**arguments, "waits": False})
        if planned.get("failed"):
            return {**planned, "msg": f"{planned['msg']} Until then the nodes stay drained."}
        if (noted := shared.on_controller(step, "retirement.note", {"leaving": planned["leaving"]})).get("failed"):
            return noted
    instead = {"member.write": ("retirement.write", {"leaving": list(planned["leaving"])})}
    result = shared.for_change(step, planned, drained, instead)
    left_out = [name for name in planned["leaving"].values() if name]
    return {**result, "left_out": left_out, "in_play": [name for name in result["in_play"] if name not in left_out]}


def _refuse_locked(step: StepAction, planned: Result) -> None:
    hosts = step.variables[HOSTS]["hosts"]
    for name in (step.host, *filter(None, planned["leaving"].values())):
        holder = hosts[name]["holder"]
        if holder and not (step.shared.break_lock or _run_identity.is_over(holder)):
            raise GpufleetError(
                f"{name} is locked by {holder['held_by']}. {UNCHANGED} Let that run end. If it was cut short, set "
                "gpufleet_break_lock."
            )


def leave(step: StepAction) -> Result:
    """Stop the slurmd of each retired node that can be reached, and say what is left to the user."""
    planned, causes = step.variables[PLANNED], step.variables[HOSTS]["causes"]
    arguments = {"plan": planned["plan"], "leaving": list(planned["leaving"])}
    result = shared.leave(step, "retirement.leave", arguments, planned["left_out"])
    remarks = []
    for node, name in planned["leaving"].items():
        notices = []
        if node in planned["present"]:
            step.tell(Kind.HEADLINE, f"take {node} out of Slurm", name or node)
        if (not name or name in causes) and node in planned["responding"]:
            line = "stopping its slurmd, which this run does not reach. Run `systemctl disable --now slurmd` there."
            step.tell(Kind.PENDING, line, name or node)
            result["pending"].append(f"{name or node}: {line}")
        elif name in causes:
            notices.append(
                "this retired host cannot be reached. If it comes back, run retire.yml again, which stops its slurmd"
            )
        if name in step.variables["groups"].get("slurm_nodes", ()):
            retired = "once this host is retired," if step.check_mode else "this host is retired, so"
            notices.append(
                f"{retired} take it out of slurm_nodes in the inventory. Until then, site.yml names it as pending"
            )
        for notice in notices:
            step.tell(Kind.NOTICE, notice, name)
        remarks += [f"{name}: {notice}." for notice in notices]
    return {**result, "remarks": remarks}


def finish(step: StepAction) -> Result:
    """Delete the dynamic nodes and check the outcome. A node whose jobs have outlasted the limit fails the run."""
    planned, step.concerns_cluster = step.variables[PLANNED], True
    result = shared.on_controller(
        step, "retirement.finish", {"plan": planned["plan"], "leaving": list(planned["leaving"])}
    )
    staying = {node: name for node, name in planned["asked"].items() if node not in planned["leaving"]}
    lines = [f"{node} still has job {', '.join(planned['busy'][node])}" for node in staying]
    for (node, name), line in zip(staying.items(), lines):
        step.tell(
            Kind.PENDING,
            f"retiring the node, which stays drained: {line}. Run again once its jobs have ended.",
            name or node,
        )
    if result.get("failed") or not staying:
        return result
    remedy = (
        "A busy node stays drained. Run again once its jobs have ended, raise gpufleet_drain_timeout, or set "
        "gpufleet_drain_kill"
    )
    return {**result, "outlasted": f"After {step.shared.drain_timeout} s, {'; '.join(lines[:5])}. {remedy}."}
