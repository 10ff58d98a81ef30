"""One node's way through accept.yml: a look, the drain, the start of its tests, and what follows from their result."""

from __future__ import annotations

import os
from typing import NamedTuple

from .._base import node_lock, state_file
from .._base.errors import GpufleetError, VerdictError
from .._base.run import Run
from .._doctor.api import catalogue
from .._drain.api import drain, slurm, work
from .._slurm.api import running_rules
from .._system import gpu_rules, hardware, platform_rules
from .._system.own_names import UPGRADE_DRAINING, UPGRADE_STATE
from .._system.settings import AcceptSettings, SharedSettings
from .._system.situation import Situation
from . import launch, progress, proof, reason_rules, result_rules, state
from .pairs import round_state
from .reason_rules import LENT, PURPOSE, TESTING

_PLAYBOOK = "accept.yml"
_YIELDING = ("", PURPOSE, "health", "join")  # any other purpose of ours would resume the node, whatever its tests say


class Taken(NamedTuple):
    """How the node was found."""

    was_held: bool  # by an earlier acceptance
    in_slurm: slurm.Standing | None


def look(shared: SharedSettings, situation: Situation, settings: AcceptSettings, ignore: list[str]) -> dict[str, str]:
    """Refuse a node that cannot be tested now, and change nothing. Say whether to `skip` it, or what it `inherits`."""
    skip = platform_rules.skip_after_facts(gpu_rules.gpus(hardware.nvidia_devices(), []))
    if skip and not shared.expected_gpus:
        return {"skip": skip, "inherits": ""}
    plan = proof.plan_of(settings, shared, ignore)
    catalogue.check_request(plan.doctor)
    outlook = drain.outlook(shared, situation, every=False)
    require_no_other_work(outlook)
    inherits = launch.inherited(plan, settings.accept_max_age)
    if not inherits:
        if outlook.work:
            raise GpufleetError(busy_with(outlook.work))
        launch.require_means(plan)
    return {"skip": "", "inherits": inherits}


def require_no_other_work(outlook: drain.Outlook) -> None:
    upgrade = state_file.load(UPGRADE_STATE, 1, {"has_begun": bool})
    if (upgrade and upgrade["has_begun"]) or os.path.exists(UPGRADE_DRAINING):
        raise GpufleetError(
            "An upgrade has begun here. First run upgrade.yml to finish it, or call it off with gpu_upgrade_cancel."
        )
    if outlook.purpose not in _YIELDING:
        raise GpufleetError(f"Another playbook has drained the node ({outlook.reason}). First let that finish.")


def busy_with(found: list[str]) -> str:
    return f"The node is busy with {', '.join(found[:5])}. Run again once it is idle."


def take(
    run: Run, shared: SharedSettings, situation: Situation, owner: node_lock.Owner, *, is_lent: bool = False
) -> dict[str, Taken]:
    """Lock the node and drain it. One that an earlier acceptance holds keeps that reason until the tests start."""
    outlook, found = drain.outlook(shared, situation, every=False), slurm.find()
    require_no_other_work(outlook)
    taken = Taken(outlook.purpose == PURPOSE, found.standing() if found else None)
    last = state.load()
    if not run.check_mode:
        node_lock.take(owner, _PLAYBOOK)
    has_failed = last and last.is_collected and not last.has_passed
    why = result_rules.reason(state.final_outcomes(last)) if last and has_failed and taken.was_held else TESTING
    try:
        _hold(run, shared, LENT if is_lent else why)
    except GpufleetError as error:  # one scheduler may have been drained, and the lock is taken
        raise VerdictError(str(error), {"taken": taken}) from error
    return {"taken": taken}


def start(
    run: Run, shared: SharedSettings, situation: Situation, settings: AcceptSettings, ignore: list[str], taken: Taken
) -> dict[str, str]:
    """Start the tests on the drained node, unless it has turned out `busy`."""
    plan = proof.plan_of(settings, shared, ignore)
    inherits = launch.inherited(plan, settings.accept_max_age)
    if round_state.is_running():
        if run.act("stop the tests in pairs that an earlier run has left, to begin them anew"):
            round_state.end()
    elif inherits:
        doing = "follow the tests that are running" if inherits == "running" else "collect the result of the last tests"
        run.act(f"{doing}: {plan.wording}")
    elif found := drain.in_the_way(shared, situation, every=False):
        return {"busy": busy_with(found)}
    elif run.act(f"run the tests: {plan.wording}"):
        _hold(run, shared, TESTING)  # in place of an earlier failure's reason
        launch.start(plan, _PLAYBOOK, taken.in_slurm.reason if taken.in_slurm else "")
    if run.check_mode:
        _preview_return(run, settings, taken)
    return {"busy": ""}


def _preview_return(run: Run, settings: AcceptSettings, taken: Taken) -> None:
    reason = taken.in_slurm.reason if taken.in_slurm else ""
    if taken.in_slurm and not taken.in_slurm.yields and not _ends_with_pass(reason, reason, settings):
        _say_why_it_stays(run, reason)
    elif taken.in_slurm:
        run.act("resume it in Slurm, if it passes")


def give_back(run: Run, shared: SharedSettings, taken: Taken) -> None:
    """Leave a node whose tests have not started as it was found."""
    if not (taken.was_held or state.is_running()):
        if taken.in_slurm:
            slurm.require_for_return().restore(run, PURPOSE, taken.in_slurm)
        drain.resume_beside_slurm(run, PURPOSE, shared)
    node_lock.release()


def finish(run: Run, shared: SharedSettings, settings: AcceptSettings) -> None:
    """Resume a node that has passed, or give its drain the test that it did not pass. Then unlock it."""
    if state.is_running():
        raise GpufleetError("The tests are still running. Run accept.yml again, which follows them.")
    try:
        acceptance = progress.require()
        acceptance.outcomes = state.final_outcomes(acceptance)
        if acceptance.has_passed:
            _put_into_service(run, shared, settings, acceptance.found_reason)
        else:
            keep_out(run, shared, result_rules.reason(acceptance.outcomes))
        acceptance.is_collected = True
        state.save(acceptance)
    finally:
        node_lock.release()


def _put_into_service(run: Run, shared: SharedSettings, settings: AcceptSettings, found_reason: str) -> None:
    if (found := slurm.find()) and (reason := found.standing().reason):
        if _ends_with_pass(reason, found_reason, settings):
            found.release(run)
        else:
            _say_why_it_stays(run, reason)
    drain.resume_beside_slurm(run, PURPOSE, shared)
    for absence in filter(None, (scheduler.absence() for scheduler in work.other_schedulers(shared))):
        run.digest.notices.append(f"the node stays out of service in {absence.scheduler}: {absence.reason}")


def _ends_with_pass(reason: str, found_reason: str, settings: AcceptSettings) -> bool:
    return reason_rules.ends_with_pass(reason, found_reason, resumes_drained=settings.accept_resume_drained)


def _say_why_it_stays(run: Run, reason: str) -> None:
    if reason.startswith(running_rules.JOINING) and reason_rules.FOR_THE_SITE not in reason:
        run.pending.append(f"putting the node into service in Slurm ({reason}). Run site.yml, which does that.")
    else:
        run.digest.notices.append(f"the node stays drained after a pass, as someone else has taken it out: {reason}")


def keep_out(run: Run, shared: SharedSettings, why: str) -> None:
    if (found := slurm.find()) and reason_rules.is_awaited(found.standing().reason):
        found.reword(run, running_rules.JOINING + reason_rules.plain(f"{reason_rules.AWAITED}: {why}"))
    _hold(run, shared, why)


def _hold(run: Run, shared: SharedSettings, why: str) -> None:
    why, found = reason_rules.plain(why), slurm.find()
    if found and reason_rules.is_slurms_own(found.standing().reason):
        found.reword(run, f"gpufleet {PURPOSE}: {why}")
    elif found:
        found.drain(run, PURPOSE, why)
    for scheduler in work.other_schedulers(shared):
        scheduler.drain(run, PURPOSE, why)
