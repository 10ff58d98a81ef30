"""The roles that need no other host. site.yml does all in one module run; alone, each is that run with one role."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ...module_utils._base import shapes
from ...module_utils._base.errors import GpufleetError
from ...module_utils._driver.settings import DriverSettings
from ...module_utils._engines.settings import EngineSettings
from ...module_utils._gpu_config.settings import GpuConfigSettings
from ...module_utils._health.settings import HealthSettings
from ...module_utils._image.settings import DgxImageSettings
from ...module_utils._node.orders import ROLES, Orders
from ...module_utils._system.situation import Goal, Progress
from ...module_utils._toolkit.settings import ToolkitSettings
from .. import _notes, _templating
from .._lock.finding import in_force as lock_in_force
from .._step_action import LATE_CHANGE, NODE_CHANGE, Result, StepAction, skipped
from .._summary.account import Kind
from . import host, slurm

if TYPE_CHECKING:
    from ...module_utils._fabric.settings import FabricSettings

SLURM_HAS_WORK = "Slurm has work"
_FABRIC = "gpu_fabric"
_OF_THE_STEP = (*ROLES, _FABRIC)
_PREFIXES = ("gpufleet_", *(f"{role}_" for role in _OF_THE_STEP))
_LATER_ROLES = ("image_registry", "kubernetes_gpu", "slurm_gpu", "apptainer", "enroot", "pyxis")
TAGS = {*_OF_THE_STEP, *_LATER_ROLES, "gpu_doctor", "gpufleet_prepare"}


def provision(step: StepAction, has_rebooted: bool = False, agrees: bool = False) -> Result:
    """Probe the host, do the roles that the tags choose, and ask the doctor. `agrees` follows `must_agree`."""
    if not any(_is_chosen(step, tag) for tag in TAGS):
        return skipped("no tag chooses it")
    remarks = _begin(step, has_rebooted, agrees)
    step.reaches_slurm = _is_chosen(step, "slurm_gpu")
    names = [name for name in map(str, step.variables) if name.startswith(_PREFIXES)]
    needs_facts = _templating.refer_to_facts(step.variables, names)
    # Where they can be read without the node, wrong variables are refused before any change.
    config = None if needs_facts else _orders(step, _chosen(step, ROLES), has_rebooted).gpu_config
    has_query = bool(config and any(entry.get("query") for entry in config.settings))
    result: Result = {"changed": False, "actions": []} if has_rebooted or agrees else host.probe_for_gpus(step)
    if step.notes.skip or not any(_is_chosen(step, role) for role in _OF_THE_STEP):
        return host.with_notes(step, result)
    try:
        is_split = needs_facts or has_query
        parts = _in_two_parts(step, has_rebooted) if is_split else [_finish(step, _OF_THE_STEP, has_rebooted)]
        for part in parts:
            result = _joined(result, part)
            if part.get("failed") or part.get("reboot") or part.get("must_agree") or step.notes.skip:
                break
            step.take_facts(part)
    except GpufleetError as error:
        result |= {"failed": True, "msg": str(error)}
    return host.with_notes(step, {**result, "remarks": remarks + result.get("remarks", [])})


def _begin(step: StepAction, has_rebooted: bool, agrees: bool) -> list[str]:
    """Refuse a damaged lock before any change, or go on with the run's versions. Give the remarks on those."""
    if agrees:
        from .. import _agreement  # late, since few runs have a version to choose

        return _agreement.take(step)
    if not has_rebooted:
        lock_in_force(step)
        step.notes.agreed = None
    return []


def _in_two_parts(step: StepAction, has_rebooted: bool) -> Iterator[Result]:
    """Do the work so that the variables have facts: first those of the node as it is, then those with its driver."""
    yield {"changed": False, **host.gather(step)}
    if engines := _orders(step, _chosen(step, ROLES), has_rebooted).engines:
        _standing_overlaps(step, engines)
    first = _orders(step, _chosen(step, (*ROLES[:2], _FABRIC)), has_rebooted)
    yield _carry_out(step, replace(first, rest_of_fabric=False))
    yield _finish(step, _OF_THE_STEP[2:], has_rebooted, has_stack=True)


def _finish(step: StepAction, roles: Sequence[str], has_rebooted: bool, *, has_stack: bool = False) -> Result:
    """Do the last of the roles, with all that the later plays can take from the same module run."""
    situation, has_driver = step.situation, not _driver_is_absent(step)
    asks_doctor = has_driver and _is_chosen(step, "gpu_doctor") and not situation.lists_needs
    orders = replace(_orders(step, _chosen(step, roles), has_rebooted), gathers_facts=True, asks_doctor=asks_doctor)
    orders = replace(orders, drops_health=not step.shared.health and _is_chosen(step, "gpu_health"))
    if not (step.shared.fabric or situation.lists_needs):
        orders = replace(orders, drops_fabric=_is_chosen(step, _FABRIC))
    if has_stack:
        orders = replace(orders, rdma_stack=False)
    if situation.slurm_follows and not situation.lists_needs:
        with suppress(GpufleetError):  # a wrong variable of Slurm's is refused by its own role
            orders = replace(orders, slurm_member=slurm.own_member(step), slurm_supplies=slurm.own_supplies(step))
    return _carry_out(step, orders)


def role(step: StepAction, role: str, has_rebooted: bool = False, agrees: bool = False) -> Result:
    """Do one role, on a host that `host.look` has seen."""
    orders = _orders(step, [role], has_rebooted)
    if step.notes.skip:
        return skipped(step.notes.skip)
    if step.in_image and step.shared.fabric and not _driver_is_absent(step):
        # The stack goes in between the kernel and the driver, which the driver's role both installs.
        has_passed_driver = bool(step.notes.progress.next_kernel or step.notes.progress.driver_version)
        orders = replace(orders, rdma_stack=bool(orders.driver) or (orders.rdma_stack and not has_passed_driver))
    remarks = _begin(step, has_rebooted, agrees) if orders.driver or orders.toolkit else []
    result = _carry_out(step, orders)
    return {**result, "remarks": remarks + result["remarks"]}


def check_networks(step: StepAction) -> Result:
    """Refuse Docker's networks if they overlap the site's. The role does so too, but after the driver's install."""
    if not step.notes.skip:
        _standing_overlaps(step, step.read(EngineSettings))
    return {"changed": False}


def follow_slurm(step: StepAction) -> Result:
    """Resume a node whose MIG layout has changed, now that Slurm has its new GPUs."""
    _notes.mark(LATE_CHANGE)
    return step.call("_gpu_config.role.follow", heeds_lock=True)


def verify(step: StepAction) -> Result:
    """Give a `refusal` for an error of the doctor's, unless the reboot or restart that cures it is pending."""
    notes, situation = step.notes, step.situation
    should_have_gpus = not notes.skip or (step.shared.expected_gpus > 0 and notes.python)
    if not should_have_gpus or notes.is_taken or _driver_is_absent(step):
        return skipped("it is to have no usable GPUs")
    in_cluster = situation.in_slurm or "slurm_controllers" in step.variables["group_names"]
    has_changes = notes.progress.changes_gpu_software or (in_cluster and _notes.is_marked(SLURM_HAS_WORK))
    if step.check_mode and has_changes:
        if step.shared.expected_gpus and notes.python:
            return _count_gpus(step)
        return skipped("the node still lacks what was previewed")
    if notes.verdict and not _notes.is_marked(LATE_CHANGE):
        result: Result = {"changed": False, **notes.verdict}
    else:
        awaits_stack = _FABRIC in notes.progress.pending and "reboot" in notes.progress.cures
        ignored = [*doctor_ignores(step), *(["rdma.missing"] if awaits_stack else [])]
        arguments = {"ignore": ignored, "fail_on": "error", "cures": sorted(notes.progress.cures)}
        result = step.call("_doctor.verdict.examine_node", arguments, keeps_record=False)
    if "report" not in result:
        return result
    report, refusal = result["report"], result.pop("msg", "")
    if refusal:
        step.tell(Kind.FAILURE, _cause(refusal))
    for finding in () if refusal else report["findings"]:
        step.tell(Kind.NOTICE, f"the doctor's {finding['severity']} {finding['id']}: {finding['summary']}")
    # A failed task would print the whole report, so the next one fails.
    remarks = result["lines"] if report["findings"] or report["unchecked"] else []
    return {**result, "failed": False, "refusal": refusal, "remarks": remarks}


def _count_gpus(step: StepAction) -> Result:
    result = step.call("_doctor.verdict.count_gpus", {"ignore": doctor_ignores(step)}, keeps_record=False)
    if refusal := result.get("refusal"):
        step.tell(Kind.FAILURE, _cause(refusal))
    return result


def _cause(refusal: str) -> str:
    """Put the finding, its evidence and its fix on one line, without the first line, which all nodes share."""
    lines = [line.strip() for line in refusal.splitlines()[1:]]
    return ". ".join(filter(None, ["; ".join(lines[:-1]), *lines[-1:]]))


def doctor_ignores(step: StepAction) -> list[str]:
    """List the checks that do not count. Engines from which the runtime was taken on purpose are no fault."""
    if step.variable("gpu_runtime_state") == "absent":
        return [*step.shared.doctor_ignore, "engines"]
    return step.shared.doctor_ignore


def _driver_is_absent(step: StepAction) -> bool:
    return bool(step.variable("nvidia_driver_package_state") == "absent")


def _chosen(step: StepAction, roles: Sequence[str]) -> list[str]:
    has_driver = not _driver_is_absent(step)
    is_wanted = {"gpu_config": has_driver, "gpu_health": step.shared.health and has_driver}
    is_wanted[_FABRIC] = step.shared.fabric and has_driver
    return [role for role in roles if is_wanted.get(role, True) and _is_chosen(step, role)]


def _is_chosen(step: StepAction, tag: str) -> bool:
    """Say whether Ansible would run a task with this tag, beside those of the user's own import_playbook."""
    tags = {tag, *step._task.get_play().tags}
    groups = {"all", "tagged"}
    run_tags, skip_tags = set(step.variables["ansible_run_tags"]), set(step.variables["ansible_skip_tags"])
    if "always" in tags:
        return tags.isdisjoint(skip_tags)
    is_asked_for = not tags.isdisjoint(run_tags) or ("never" not in tags and not groups.isdisjoint(run_tags))
    return is_asked_for and skip_tags.isdisjoint(tags | groups)


def _orders(step: StepAction, roles: Collection[str], has_rebooted: bool) -> Orders:
    return Orders(
        driver=step.read(DriverSettings) if "nvidia_driver" in roles else None,
        toolkit=step.read(ToolkitSettings) if "nvidia_container_toolkit" in roles else None,
        engines=step.read(EngineSettings) if "gpu_runtime" in roles else None,
        gpu_config=step.read(GpuConfigSettings) if "gpu_config" in roles else None,
        health=step.read(HealthSettings) if "gpu_health" in roles else None,
        rdma_stack=_FABRIC in roles,
        rest_of_fabric=_FABRIC in roles,
        unlimited_memlock=step.shared.fabric and "gpu_runtime" in roles and _fabric(step).unlimited_memlock,
        image_packages=step.read(DgxImageSettings).extra_packages,
        doctor_ignores=doctor_ignores(step),
        has_rebooted=has_rebooted,
    )


def _fabric(step: StepAction, *, with_nodes: bool = False) -> FabricSettings:
    from ...module_utils._fabric import settings  # late, since few runs have that role

    fabric = step.read(settings.FabricSettings)
    if not (with_nodes and fabric.imex_group):
        return fabric
    from .. import _imex

    return _imex.with_nodes(step, fabric)


def _carry_out(step: StepAction, orders: Orders) -> Result:
    remarks = _standing_overlaps(step, orders.engines) if orders.engines else []
    config = orders.gpu_config
    if config and (config.settings or config.mig or config.mig_file):
        step.notes.has_gpu_config = True  # for a second use of the role in this run
    if config and step.notes.has_gpu_config and not step.situation.lists_needs:
        orders = replace(orders, gpu_config=_with_choices_made(step, config))
    else:
        orders = replace(orders, gpu_config=None, lacks_gpu_config=bool(config) and not step.situation.lists_needs)
    for remark in remarks:
        step.tell(Kind.NOTICE, remark)
    return {**_call(step, orders), "remarks": remarks}


def _with_choices_made(step: StepAction, config: GpuConfigSettings) -> GpuConfigSettings:
    from .. import _gpu_choice  # late, since most nodes have no such settings

    entries = _gpu_choice.with_uuids(config.settings, lambda: step.call("_system.facts.as_result"))
    layout = _gpu_choice.with_layout(
        {"layout": config.mig, "config_file": config.mig_file, "config_name": config.mig_name}
    )
    return GpuConfigSettings(settings=_gpu_choice.checked(entries), mig=layout["layout"])


def _standing_overlaps(step: StepAction, engines: EngineSettings) -> list[str]:
    """Refuse networks that would overlap the site's, and name the overlaps that the installed Docker already has."""
    has_networks = any(key.startswith(("bip", "fixed-cidr", "default-address")) for key in engines.docker_settings)
    if engines.state != "present" or not (engines.site_networks or has_networks):
        return []
    from .. import _networks  # late, since most sites set none

    seen = step.call("_engines.docker.networks.look", {"reads_daemon_json": bool(engines.site_networks)})
    if seen.get("failed"):
        raise GpufleetError(seen["msg"])
    found = _networks.overlaps(engines.docker_settings, seen["routes"], engines.site_networks, seen["daemon_json"])
    is_coming = engines.install_docker and not seen["has_docker"]
    if refused := found["asked"] + (found["standing"] if is_coming else []):
        raise GpufleetError(" ".join(refused))
    return found["standing"] if seen["has_docker"] else []


def _call(step: StepAction, orders: Orders) -> Result:
    has_role = orders.driver or orders.toolkit or orders.engines or orders.gpu_config or orders.health
    has_fabric = orders.rdma_stack or orders.rest_of_fabric or (orders.drops_fabric and step.shared.prune)
    if not (has_role or has_fabric or orders.drops_health or (orders.lacks_gpu_config and step.shared.prune)):
        return skipped("the node neither has nor needs any of this")
    if orders.driver or orders.toolkit:
        orders = _with_goals(step, orders)
    if has_fabric:
        arguments = {
            "orders": orders,
            "fabric": _fabric(step, with_nodes=not orders.drops_fabric),
            "driver": step.read(DriverSettings),
        }
        result = step.call("_node.with_fabric.provision", arguments, heeds_lock=True)
    else:
        result = step.call("_node.provisioning.provision", {"orders": orders}, heeds_lock=True)
    if result.get("changed") and not step.check_mode:
        _notes.mark(NODE_CHANGE)
    if not result.get("failed"):
        step.notes.slurm_description = result.pop("slurm")
        step.notes.skip = result.pop("skip")
        step.notes.progress = shapes.load(Progress, result.pop("progress"))
        step.notes.verdict = result.pop("verdict")
        standings = result.pop("standings")
        if orders.agrees:
            step.notes.standings |= _standings(result) | standings
    return result


def _with_goals(step: StepAction, orders: Orders) -> Orders:
    """Add the lock's versions, and those that the run has agreed on. A manifest that is repeated outranks both."""
    situation, agreed = step.situation, step.notes.agreed
    if situation.image_pins:
        return orders
    looks_ahead = agreed is None and not (orders.has_rebooted or situation.lists_needs)
    orders = replace(
        orders,
        driver_goal=Goal(agreed=(agreed or {}).get("driver", "")),
        toolkit_goal=Goal(agreed=(agreed or {}).get("toolkit", "")),
        looks_ahead=looks_ahead,
        agrees=looks_ahead and len(step.variables["ansible_play_hosts_all"]) > 1,
    )
    if not lock_in_force(step):
        return orders
    from .. import _pins  # late, since it is for a fleet with a lock

    pins = _pins.of_host(step)
    if orders.driver and "driver" in pins.locked:
        asked: dict[str, Any] = {"package_version" if "." in pins.driver else "branch": pins.driver}
        goal = replace(orders.driver_goal, lock=pins.driver_origin)
        orders = replace(orders, driver=replace(orders.driver, **asked), driver_goal=goal)
    if "toolkit" in pins.locked:
        orders = replace(orders, toolkit_goal=Goal(lock=pins.toolkit_origin))
        if orders.toolkit:
            orders = replace(orders, toolkit=replace(orders.toolkit, version=pins.toolkit))
        elif step.in_image:
            orders = replace(orders, toolkit_to_come=replace(step.read(ToolkitSettings), version=pins.toolkit))
    return orders


def _standings(result: Result) -> dict[str, dict[str, Any]]:
    """Note the versions of a host that has had none to choose, since others may follow it."""
    driver, toolkit = result.get("version"), result.get("toolkit_version")
    found = {"driver": {"branch": driver[:3], "have": driver}} if driver else {}
    return found | ({"toolkit": {"have": toolkit}} if toolkit else {})


def _joined(earlier: Result, later: Result) -> Result:
    if later.get("skipped"):
        return earlier
    joined = {**earlier, **later, "changed": earlier["changed"] or later.get("changed", False)}
    for name in ("actions", "pending", "warnings", "diff", "needs"):
        both: Sequence[Any] = [*earlier.get(name, ()), *later.get(name, ())]
        if both:
            joined[name] = both
    first, second = earlier.get("digest", {}), later.get("digest", {})
    joined["digest"] = {name: first.get(name, []) + second.get(name, []) for name in {*first, *second}}
    return joined
