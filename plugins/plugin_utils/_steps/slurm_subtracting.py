"""What retire.yml and remove.yml share, around the role slurm_gpu's change to the cluster.

One host carries the tasks, and all others count as outside the play. So a dead host fails nothing, and a rejection can
be rescued. The steps read `__slurm_gpu_hosts` and `__slurm_gpu_planned`, which earlier tasks have registered.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Any

from ...module_utils._base import printable, shapes
from ...module_utils._drain import time_text
from ...module_utils._slurm.cluster.member_rules import Member
from ...module_utils._slurm.cluster.standing_rules import Standing
from ...module_utils._slurm.settings import HostSettings
from .. import _other_hosts
from .._other_hosts import Variables
from .._step_action import Result, StepAction
from .._summary import telling
from .._summary.account import Kind
from . import drain, slurm, slurm_cluster

HOSTS, PLANNED = "__slurm_gpu_hosts", "__slurm_gpu_planned"
LIBRARY = "_slurm.cluster."
Call = Callable[[StepAction], Result]


def members(step: StepAction) -> list[str]:
    groups = step.variables["groups"]
    return sorted({*groups.get("slurm_controllers", ()), *groups.get("slurm_nodes", ())})


def is_own_host_used(step: StepAction) -> bool:
    """Say whether the task's own connection serves its host. Any other may be dead, and must not fail the task."""
    name = step.variables["inventory_hostname"]
    return name == slurm.controller_name(step) or (step.is_local and name in members(step))


def member_of(there: StepAction) -> Member:
    settings = HostSettings(config_path=str(there.variable("slurm_gpu_config_path") or ""))
    return Member(
        there.host,
        is_in_play=False,
        is_controller=there.host == slurm.controller_name(there),
        is_node="slurm_nodes" in there.variables["group_names"],
        address=str(there.variable("ansible_host", there.host)),
        settings=settings,
    )


def on_hosts(step: StepAction, pythons: Mapping[str, str], call: Call) -> dict[str, Result]:
    own = {step.host: {**call(step), "python": ""}} if step.host in pythons and is_own_host_used(step) else {}
    return own | _other_hosts.run(step, {name: python for name, python in pythons.items() if name not in own}, call)


def look(step: StepAction, function: str, names: Collection[str]) -> Result:
    """Have each host describe itself. Of one that cannot, the result has only its address, and the cause."""
    results = on_hosts(
        step,
        dict.fromkeys(names, ""),
        lambda there: there.call(LIBRARY + function, {"member": member_of(there)}, keeps_record=False),
    )
    hosts, pythons, causes = {}, {}, {}
    for name, result in results.items():
        if "standing" in result:
            hosts[name], pythons[name] = result["standing"], result["python"]
        else:
            hosts[name] = shapes.as_data(Standing(address=str(Variables(step, name).get("ansible_host", name))))
            causes[name] = printable.line(result.get("unreached") or result.get("msg"), 200)
    return {"changed": False, "hosts": hosts, "pythons": pythons, "causes": causes}


def on_controller(step: StepAction, function: str, arguments: Mapping[str, Any], if_unreachable: str = "") -> Result:
    # Outside the play it has not been probed, so Ansible finds its Python.
    delegated = step.variables.get("ansible_delegated_vars", {}).get(step.host, {})
    delegated.setdefault("ansible_python_interpreter", "auto_silent")
    return step.call(LIBRARY + function, arguments, keeps_record=False, if_unreachable=if_unreachable)


def for_plan(step: StepAction) -> dict[str, Any]:
    """Give the arguments that both plans take."""
    controller = slurm.controller_name(step)
    config = Variables(step, controller).get("slurm_gpu_config_path") or ""
    return {"hosts": step.variables[HOSTS]["hosts"], "controller": controller, "config": str(config)}


def drain_and_wait(step: StepAction, trial: Result, reason: str) -> Result:
    """Drain the nodes that are to leave, and wait for their jobs up to the limit. Running out of time is no failure."""
    leaving = trial["leaving"]
    arguments = {"config": trial["plan"]["config"], "nodes": list(leaving)}
    drained = on_controller(step, "queue.drain", {**arguments, "reason": reason})
    for node, name in leaving.items():
        if name and name != node:
            step.tell(Kind.NAME, node, name)
    for node in drained.get("drained", ()):
        step.tell(Kind.INTERRUPTION, f"drain {node} in Slurm, which it leaves", leaving[node] or node)
    if drained.get("failed"):
        return drained
    if step.check_mode:
        _foresee_wait(step, trial)
        return {"actions": drained["actions"]}
    waited = drain.wait_in_rounds(step, f"{LIBRARY}queue.wait", arguments, heeds_lock=False)
    for action in waited.get("actions", ()):
        step.tell(Kind.INTERRUPTION, action)
    actions = [*drained["actions"], *waited.get("actions", ())]
    return {**waited, "actions": actions} if waited.get("failed") and "work" not in waited else {"actions": actions}


def _foresee_wait(step: StepAction, trial: Result) -> None:
    """Name the jobs in each node's way, and the nodes that those may keep beyond the limit."""
    if not trial["busy"]:
        return
    limit, kills = step.shared.drain_timeout, step.shared.drain_kill
    time_left = on_controller(step, "queue.time_left", {"config": trial["plan"]["config"]}).get("by_job", {})
    for node, jobs in trial["busy"].items():
        name, work = trial["leaving"][node] or node, ", ".join(f"job {job}" for job in jobs)
        then = ", and then end it" if kills else ""
        step.tell(Kind.INTERRUPTION, f"wait up to {limit} s for the work in the way{then}: {work}", name)
        seconds = {job: time_text.seconds(time_left.get(job, "")) for job in jobs}
        lasting = [job for job, left in seconds.items() if left is None or left > limit]
        if lasting and not kills:
            times = ", ".join(f"job {job} has {time_left.get(job, 'an unknown time')} left" for job in lasting)
            step.tell(
                Kind.PENDING,
                "taking the node out of Slurm, unless its work ends early. Its jobs may outlast "
                f"gpufleet_drain_timeout, and it would then stay drained: {times}",
                name,
            )


def for_change(step: StepAction, planned: Result, earlier: Result, instead: Mapping[str, Any]) -> Result:
    """Complete a plan as change.yml reads it. `earlier` is the drain's result, of which the summary has been told."""
    step.tells_result = False
    for entry in telling.entries(step.host, {**planned, "failed": False}):
        step.tell(entry.kind, entry.text)
    actions = [*earlier.get("actions", ()), *planned.get("actions", ())]
    result = {**planned, "actions": actions, "changed": bool(actions)}
    if "plan" not in planned:
        return result
    guarded = {
        "controller.apply": ("subtracting.apply", {"leaving": list(planned["leaving"])}),
        "controller.verify": ("subtracting.verify", {}),
    }
    calls = {LIBRARY + old: [LIBRARY + new, more] for old, (new, more) in {**guarded, **instead}.items()}
    return {**result, **slurm_cluster.agreed(step), "instead": calls, "in_play": step.variables[HOSTS]["in_play"]}


def leave(step: StepAction, function: str, arguments: Mapping[str, Any], names: Collection[str]) -> Result:
    """Call a function on the hosts that leave Slurm and can be reached, and tell of each under its own name."""
    pythons = {name: python for name, python in step.variables[HOSTS]["pythons"].items() if name in names}
    results = on_hosts(
        step, pythons, lambda there: there.call(LIBRARY + function, {**arguments, "member": member_of(there)})
    )
    step.tells_result = False
    actions, pending = [], []
    for name, result in sorted(results.items()):
        left = list(result.get("pending", ()))
        if cause := result.get("unreached") or (result.get("failed") and result["msg"]):
            left.append(f"stopping its slurmd. Mend the following, and run again. {cause}")
        for entry in telling.entries(name, {**result, "pending": left, "failed": False}):
            step.tell(entry.kind, entry.text, name)
        actions += [f"{action}, on {name}" for action in result.get("actions", ())]
        pending += [f"{name}: {line}" for line in left]
    return {"changed": bool(actions), "actions": actions, "pending": pending}
