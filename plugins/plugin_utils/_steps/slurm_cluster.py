"""The steps of the role slurm_gpu that plan a cluster's change, and carry it out.

They read what the role's earlier tasks have registered, by the names below. Passing that as arguments would have
Ansible copy the whole cluster's plan once more for each host.

retire.yml and remove.yml register a plan of their own. Beside it they give the hosts that count as `in_play`, those
that are `left_out`, and what to call `instead` of a function of the library, with more arguments.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from ...module_utils._base import shapes
from ...module_utils._base.errors import GpufleetError
from ...module_utils._slurm import release_rules, variable_rules
from ...module_utils._slurm.cluster.host_rules import Host
from ...module_utils._slurm.cluster.member_rules import Member, Supplies
from ...module_utils._slurm.cluster.plan_rules import Plan
from ...module_utils._slurm.settings import HostSettings, SlurmSettings, SourceSettings
from ...module_utils._slurm.variable_rules import Agreement
from ...module_utils._system.settings import AcceptSettings, SharedSettings
from .. import _declarations, _notes, _other_hosts
from .._other_hosts import Variables
from .._step_action import LATE_CHANGE, Result, StepAction, skipped
from .._summary import telling
from .._summary.account import Kind
from . import slurm
from .node import SLURM_HAS_WORK, doctor_ignores

ROLE = slurm.ROLE
SURVEY = "slurm-survey"  # among the notes, since a registered result would be copied for each host
SomeMember = TypeVar("SomeMember", bound=Member)
_DESCRIBED = "__slurm_gpu_described"
_PLANNED = "__slurm_gpu_planned"
_RELEASE = "__slurm_gpu_release"
_CHECKED = "__slurm_gpu_checked"
_OUTSIDE = "__slurm_gpu_outside"
_KEY = "__slurm_gpu_key"
_APPLIED = "__slurm_gpu_applied"
_DONE = "__slurm_gpu_done"
_DONE_OUTSIDE = "__slurm_gpu_done_outside"
_UNREACHABLE = "setting up Slurm, because Slurm's controller {host} cannot be reached. Run again once it is back."
_CATCH_UP = (
    "Run again with the host once it is back, before it takes jobs. If the host is retired, take it out of "
    "slurm_nodes instead."
)
_ONLY_CARRIES = "it only carries the tasks"
_SWITCHES = ("gpufleet_fabric", "gpufleet_enroot", "gpufleet_pyxis")
_ON_MEMBERS = {
    "write": "_slurm.cluster.member.write",
    "reload": "_slurm.cluster.reloading.reload",
    "restore": "_slurm.cluster.member.restore",
    "revive": "_slurm.cluster.reloading.revive",
}


def plan(step: StepAction, has_installed: bool = False) -> Result:
    """Agree on the cluster's variables, and have the controller make the plan.

    If a host has to install something, has a release that the controller does not serve, or is to be surveyed for the
    topology, the result has `needs_installing` and no plan.
    `is_done` says that the role's other tasks would find nothing to do or to say.
    """
    agreement = _agree(step)
    described = [one["description"] for one in _of_each_host(step, _DESCRIBED) if "description" in one]
    hosts = [_completed(shapes.load(Host, one), agreement) for one in described]
    unplanned = {"changed": False, "agreement": shapes.as_data(agreement), "needs_installing": False, "is_done": False}
    lacks_something = any(host.needs_installing(wants_spank=agreement.cluster.spank) for host in hosts)
    keeps_topology = agreement.cluster.topology != "keep"  # which has to be surveyed first
    if not has_installed and (lacks_something or step.situation.lists_needs or keeps_topology):
        return {**unplanned, "needs_installing": True}
    if not hosts:
        return unplanned
    arguments = {"cluster": agreement.cluster, "hosts": hosts, "inventory": _members(step)}
    if keeps_topology:
        function = "_slurm.cluster.topology_planning.plan"
        arguments["survey"] = json.loads(_notes.path(SURVEY).read_bytes())
    else:
        function = "_slurm.cluster.planning.plan"
        arguments["are_releases_checked"] = has_installed
    answer = _call_controller(step, function, arguments, _UNREACHABLE)
    if answer.get("failed"):
        return answer  # Ansible prints all of a failed result
    result = unplanned | answer
    if "plan" not in result:
        return result
    made: Plan = shapes.load(Plan, result["plan"])
    if made.has_work:
        _notes.mark(SLURM_HAS_WORK)
        _notes.mark(LATE_CHANGE)
    for name, node in made.nodes.items():
        if node.name != name:
            step.tell(Kind.NAME, node.name, name)
    for host, fault in (miscabling := result.pop("miscabling", [])):
        step.tell(Kind.NOTICE, fault, host)
    # For a role that is used alone.
    result["remarks"] = [f"{host}: {fault}" if host else fault for host, fault in miscabling]
    has_joiners = any(node.is_joining for node in made.nodes.values())
    return {**result, "is_done": not (made.has_work or has_joiners or result["pending"])}


def agreed(step: StepAction) -> Result:
    """Give what has to stand beside another playbook's plan."""
    return {"agreement": shapes.as_data(_agree(step))}


def ask_release(step: StepAction) -> Result:
    """Ask the controller for the version of Slurm that it has, or will get."""
    if step.situation.lists_needs:
        return skipped("nothing is to be installed")
    name = slurm.controller_name(step)
    variables = Variables(step, name)
    supplies = Supplies(slurm.checked_source(_declarations.read(SourceSettings, variables.raw, variables.get)))
    is_in_play = name in step.variable("ansible_play_batch")
    member = Member(name, is_in_play=is_in_play, is_controller=True, is_node=False, address="", settings=HostSettings())
    arguments = {"member": member, "supplies": supplies}
    return _call_controller(step, "_slurm.installer.controllers_release", arguments, _UNREACHABLE)


def install(step: StepAction) -> Result:
    """Refuse a release that the controller does not serve, install what the host lacks, and describe it anew."""
    release, earlier = step.variables[_RELEASE], step.variables[_DESCRIBED].get("description")
    if not step.notes.python or release.get("is_unreachable"):
        return skipped("it has no Python yet, or Slurm's controller cannot be reached")
    wants_spank, version = _agreement(step).cluster.spank, release.get("version")
    if earlier:
        host: Host = shapes.load(Host, earlier)
        release_rules.check(version, host.version, is_installed=True)
        if not host.needs_installing(wants_spank=wants_spank):
            return {"changed": False, "description": earlier}
    arguments = {"controller_version": version, "wants_spank": wants_spank}
    arguments["discovers"] = _agreement(step).cluster.topology == "discover"
    return step.call("_slurm.installer.install_on_host", {**slurm.own_arguments(step), **arguments})


def check(step: StepAction) -> Result:
    """See that the task's own host can take the plan."""
    if step.host not in _in_play(step):
        return skipped(_ONLY_CARRIES)
    arguments = {"plan": _plan(step), "member": _own_member(step)}
    return step.call(*_instead(step, "_slurm.cluster.rehearsal.check_host", arguments))


def check_outside(step: StepAction) -> Result:
    """See that the hosts outside the play can take the plan. Of the steps on those, only this one can fail the run."""
    concerned = _members(step) if _plan(step).concerns_all else [slurm.controller_name(step)]
    outside = sorted({*concerned} - {*_in_play(step), *step.variables[_PLANNED].get("left_out", ())})
    return _call_outside(step, "_slurm.cluster.rehearsal.check_host", {name: {} for name in outside}, is_check=True)


def commit(step: StepAction) -> Result:
    step.concerns_cluster = _plan(step).concerns_all
    checked = [*_of_each_host(step, _CHECKED), *step.variables[_OUTSIDE]["reached"].values()]
    findings = [one["found"] for one in checked if one.get("found")]
    return _call_controller(step, "_slurm.cluster.controller.commit", {"plan": _plan(step), "findings": findings})


def read_key(step: StepAction) -> Result:
    made = _plan(step)
    if not made.hands_out_key or step.check_mode:
        return skipped("no host is given it")
    return _call_controller(step, "_slurm.keys.read", {"key": made.key})


def on_controller(step: StepAction, work: str) -> Result:
    """Have the controller `apply` the plan, `hold` the new nodes, or `recover` from the change."""
    return _call_controller(step, f"_slurm.cluster.controller.{work}", {"plan": _plan(step)})


def on_member(step: StepAction, work: str) -> Result:
    """Do one of `_ON_MEMBERS` on the task's own host."""
    if step.host not in _in_play(step):
        return skipped(_ONLY_CARRIES)
    arguments = {"plan": _plan(step), "member": _own_member(step), "found": step.variables[_CHECKED]["found"]}
    key = step.variables[_KEY].get("content")
    if work == "write" and key:
        step.secrets.add(key)
        arguments["key"] = key
    return step.call(*_instead(step, _ON_MEMBERS[work], arguments))


def on_members_outside(step: StepAction, work: str) -> Result:
    """Do one of `_ON_MEMBERS` on the hosts outside the play. One that misses it catches up in its next run."""
    reached = step.variables[_OUTSIDE]["reached"]
    return _call_outside(step, _ON_MEMBERS[work], reached, is_check=False) if reached else skipped("there are none")


def gather_rejections(step: StepAction) -> Result:
    results = [step.variables[_APPLIED], *_of_each_host(step, _DONE)]
    inside = [result["rejection"] for result in results if result.get("rejection")]
    return {"changed": False, "rejections": [*inside, *step.variables[_DONE_OUTSIDE].get("rejections", [])]}


def start(step: StepAction) -> Result:
    made = _plan(step)
    if step.host not in made.nodes or step.variables[_DESCRIBED]["description"]["runs_slurmd"]:
        return skipped("it has no slurmd to start")
    arguments = {"node": made.nodes[step.host], "controller_is_up": step.variables[_APPLIED]["is_up"]}
    return step.call("_slurm.cluster.reloading.start", arguments)


def verify(step: StepAction) -> Result:
    if step.check_mode or not step.variables[_APPLIED]["is_up"]:
        return skipped("slurmctld has not loaded the files")
    arguments = {"plan": _plan(step), "in_play": list(step.variable("ansible_play_batch"))}
    return _call_controller(step, "_slurm.cluster.controller.verify", arguments)


def admit(step: StepAction) -> Result:
    member = _own_member(step)
    arguments = {"plan": _plan(step), "member": member, "doctor_ignores": doctor_ignores(step)}
    acceptance = step.read(AcceptSettings) if member.settings.require_acceptance else None
    return step.call("_health.admission.admit", {**arguments, "acceptance": acceptance})


def _agree(step: StepAction) -> Agreement:
    controller, members = slurm.controller_name(step), _members(step)
    if not controller:
        raise GpufleetError(
            "The group slurm_controllers is empty, so nothing was changed. Put Slurm's controller into that group."
        )
    stated = {host: _stated(step, host) for host in sorted({*members, *step.variable("ansible_play_batch")})}
    nodes = set(step.variables["groups"].get("slurm_nodes", []))
    return variable_rules.agree(stated, controller, members, nodes)


def _stated(step: StepAction, host: str) -> dict[str, Any]:
    """Read the variables that concern other hosts too. One that has its default counts if the inventory sets it."""
    variables, inventory = Variables(step, host), step.variables["hostvars"][host]
    given = {}
    for name, default in variable_rules.DEFAULTS.items():
        variable = SlurmSettings.PREFIX + name
        value = variables.get(variable)
        if value is not None and (value != default or variable in inventory):
            given[variable] = value
    try:
        settings = _declarations.read(SlurmSettings, given, given.get)
    except GpufleetError as error:
        raise GpufleetError(f"A variable slurm_gpu_* of {host} is wrong. {error}") from error
    own = {name: value for name, value in vars(settings).items() if SlurmSettings.PREFIX + name in given}
    return own | _needs_of_other_roles(variables)


def _needs_of_other_roles(variables: Variables) -> dict[str, bool]:
    switches = {name: value for name in _SWITCHES if (value := variables.get(name))}
    if not switches:
        return {}
    from ...module_utils._fabric.for_jobs.settings import JobSettings  # late, since few runs have a fabric

    shared = _declarations.read(SharedSettings, switches, switches.get)
    for_jobs = _declarations.read(JobSettings, variables.raw.keys() & {"gpu_fabric_unlimited_memlock"}, variables.get)
    return {"unlimited_memlock": shared.fabric and for_jobs.unlimited_memlock, "has_enroot": shared.wants_enroot}


def _members(step: StepAction) -> list[str]:
    groups = step.variables["groups"]
    return sorted({*groups.get("slurm_controllers", []), *groups.get("slurm_nodes", [])})


def _in_play(step: StepAction) -> list[str]:
    return list(step.variables[_PLANNED].get("in_play", step.variable("ansible_play_batch")))


def _instead(step: StepAction, function: str, arguments: Mapping[str, Any]) -> tuple[str, Mapping[str, Any]]:
    other, more = step.variables.get(_PLANNED, {}).get("instead", {}).get(function, (function, {}))
    return str(other), {**arguments, **more}


def _of_each_host(step: StepAction, registered: str) -> Iterator[Mapping[str, Any]]:
    for host in step.variable("ansible_play_batch"):
        yield Variables(step, host).raw.get(registered, {})


def _agreement(step: StepAction) -> Agreement:
    agreement: Agreement = shapes.load(Agreement, step.variables[_PLANNED]["agreement"])
    return agreement


def _plan(step: StepAction) -> Plan:
    made: Plan = shapes.load(Plan, step.variables[_PLANNED]["plan"])
    return made


def _own_member(step: StepAction) -> Member:
    return _completed(slurm.own_member(step), _agreement(step))


def _completed(member: SomeMember, agreement: Agreement) -> SomeMember:
    return replace(member, settings=agreement.completed(member.name, member.settings))


def _call_controller(step: StepAction, function: str, arguments: Mapping[str, Any], if_unreachable: str = "") -> Result:
    # Outside the play it has not been probed, so Ansible finds its Python.
    delegated = step.variables.get("ansible_delegated_vars", {}).get(step.host, {})
    delegated.setdefault("ansible_python_interpreter", "auto_silent")
    return step.call(*_instead(step, function, arguments), if_unreachable=if_unreachable)


def _call_outside(step: StepAction, function: str, known: Mapping[str, Result], *, is_check: bool) -> Result:
    """Call a function on hosts outside the play. `known` has each one's `python` and `found`, after the check."""
    made, agreement, controller = _plan(step), _agreement(step), slurm.controller_name(step)

    def call(there: StepAction) -> Result:
        name = there.host
        member = Member(
            name,
            is_in_play=False,
            is_controller=name == controller,
            is_node=False,
            address="",
            settings=agreement.settings_of(name),
        )
        found = {} if is_check else {"found": known[name]["found"]}
        return there.call(*_instead(step, function, {"plan": made, "member": member, **found}))

    results = _other_hosts.run(step, {name: one.get("python", "") for name, one in known.items()}, call)
    _tell_of_each(step, results, is_check=is_check)
    return _summed_up(results, is_check=is_check) if results else {"changed": False, "reached": {}}


def _tell_of_each(step: StepAction, results: Mapping[str, Result], *, is_check: bool) -> None:
    """Put each line under its own host, and not under the one whose task this is."""
    step.tells_result = False
    for name, result in results.items():
        for entry in telling.entries(name, result):
            step.tell(entry.kind, entry.text, name)
        if "unreached" in result:
            step.tell(Kind.UNREACHABLE, result["unreached"], name)
            step.tell(Kind.PENDING, f"copying Slurm's files to this host, which cannot be reached. {_CATCH_UP}", name)
        elif result.get("failed"):
            step.tell(
                Kind.FAILURE if is_check else Kind.PENDING,
                f"giving this host the change to Slurm. {result['msg']}",
                name,
            )


def _summed_up(results: Mapping[str, Result], *, is_check: bool) -> Result:
    from ...module_utils._slurm.cluster.draft_rules import listed  # late, since most runs have no such hosts

    alike: dict[str, list[str]] = {}
    pending, refusals, unreached = [], [], []
    for name, result in sorted(results.items()):
        for action in result.get("actions", []):
            alike.setdefault(action, []).append(name)
        pending += [f"{name}: {line}" for line in result.get("pending", [])]
        if "unreached" in result:
            unreached.append(name)
        elif result.get("failed") and is_check:
            refusals.append(f"{name}: {result['msg']}")
        elif result.get("failed"):
            pending.append(f"giving {name} the change to Slurm. Run again with that host. {result['msg']}")
    if unreached:
        pending.append(
            f"copying Slurm's files to {listed(unreached)}, which could not be reached. {_CATCH_UP} {unreached[0]}: "
            f"{results[unreached[0]]['unreached']}"
        )
    reached = {name: result for name, result in results.items() if "python" in result}
    summary = {
        "changed": bool(alike),
        "actions": [f"{action}, on {listed(names)}" for action, names in alike.items()],
        "pending": pending,
        "reached": {name: {"python": one["python"], "found": one.get("found")} for name, one in reached.items()},
        "rejections": [one["rejection"] for one in reached.values() if "rejection" in one],
    }
    return {**summary, "failed": True, "msg": "\n".join(refusals[:5])} if refusals else summary
