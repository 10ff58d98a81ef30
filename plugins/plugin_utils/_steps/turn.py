"""The steps of one node's turn in upgrade.yml. `side` is "new" on the way forward, and "old" on the way back.

What goes wrong is rescued and noted on the node's page, so that the others of its wave are not left half done.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from ansible.errors import AnsibleConnectionFailure

from ...module_utils._base import printable
from ...module_utils._base.errors import GpufleetError
from ...module_utils._driver.settings import DriverSettings
from ...module_utils._system.own_names import AWAITS_UPGRADE
from ...module_utils._upgrade.ledger_rules import Failure, Ledger
from .. import _declarations
from .._rollout import book, keepers, places
from .._rollout.book import Page
from .._rollout.planning import Errand, Standing
from .._step_action import Result, StepAction, skipped
from .._summary.account import Kind
from . import drain, upgrade
from .node import doctor_ignores

_CHANGING = "its driver is being changed"


@contextmanager
def _looking(step: StepAction) -> Iterator[Page]:
    """Give the page for a look. A node that has died since its preview is only passed over."""
    with book.editing(step.variables["inventory_hostname"]) as page:
        try:
            yield page
        except AnsibleConnectionFailure as error:
            if page.turn.is_admitted and not page.turn.has_ended:
                raise
            page.standing = Standing.UNREACHABLE
            step.tell(Kind.UNREACHABLE, str(error), step.host)
        except GpufleetError as error:
            if page.turn.is_admitted and not page.turn.has_ended:
                raise
            page.standing, page.failure = Standing.FAILED, f"{error} The node was not changed."


def look(step: StepAction) -> Result:
    """See what the node has now, since its preview may be hours old."""
    kubectl_host = ""
    with _looking(step) as page:
        if page.errand is not Errand.RESUME:
            arguments = {"every": page.reboots, "asks_queue": not page.has_moved}
            upgrade.note_look(page, upgrade.passed(step.call("_upgrade.survey.look", arguments)))
            kubectl_host = drain.kubectl_host(step)
    return {"changed": False, "kubectl_host": kubectl_host}


def look_for_pods(step: StepAction) -> Result:
    with _looking(step) as page:
        upgrade.note_pods(page, upgrade.passed(drain.look_for_pods(step, page.reboots)))
    return {"changed": False}


def begin(step: StepAction) -> Result:
    """Mark the node before its drain, and say whether it `drains`, with which `reason`, and whether it `is_tried`."""
    with book.editing(step.host) as page:
        page.turn.stays_drained = page.standing is Standing.DRAINING  # in case that this fails
        if page.errand in (Errand.RESUME, Errand.DRAIN):
            result = upgrade.call(step, "_upgrade.course.set_aside", {}, is_before_lock=True)
            reason = AWAITS_UPGRADE.partition(": ")[2]
        else:
            if page.reboots:
                upgrade.require_remote(step)
            arguments = {"reboots": page.reboots, "cancels": page.calls_off}
            result = upgrade.call(step, "_upgrade.course.begin", arguments, is_before_lock=True)
            reason = _CHANGING + (f", and {places.SLURMD_STOPPED}" if result.get("is_slurmd_stopped") else "")
        page.has_moved = upgrade.passed(result)["has_moved"]
        page.turn.has_begun, page.turn.stays_drained, page.standing = True, False, Standing.DRAINING
    flags = {"drains": page.errand is not Errand.RESUME, "is_tried": page.errand is Errand.UPGRADE}
    return {**result, **flags, "reason": reason, "reboots": page.reboots}


def decide(step: StepAction) -> Result:
    """Say whether the drained node `is_awaited`. One that was to be free, and has got work just before, is not."""
    with book.editing(step.host) as page:
        page.turn.is_busy = page.errand is Errand.UPGRADE and bool(page.work or page.wanted_by)
        page.turn.stays_drained = page.errand is Errand.DRAIN or (page.turn.is_busy and page.has_moved)
    return {"changed": False, "is_awaited": page.errand in (Errand.UPGRADE, Errand.WAIT) and not page.turn.is_busy}


def note_free(step: StepAction) -> Result:
    """Let the node move, unless a job has come during the wait that needs its present driver."""
    with book.editing(step.host) as page:
        page.work, page.free_at = [], 0
        if page.errand is Errand.WAIT and page.has_feature and not page.has_moved:
            arguments = {"every": page.reboots, "asks_queue": True}
            page.wanted_by = upgrade.passed(step.call("_upgrade.survey.look", arguments))["wanted_by"]
        page.turn.is_free, page.turn.is_busy = not page.wanted_by, bool(page.wanted_by)
    return {"changed": False}


def note_not_free(step: StepAction, msg: str, work: list[str]) -> Result:
    """Pass a node over whose `work` has outlasted the wait. Any other cause stops this run."""
    with book.editing(step.host) as page:
        page.was_waited_for = True
        page.turn.stays_drained |= page.has_moved
        if work and not page.has_moved:
            page.turn.is_busy, page.work, page.free_at = True, list(work), page.free_at or None
        else:
            state = "An earlier run left the node half upgraded." if page.has_moved else "The node was not changed."
            page.failure = f"{msg} {state}"
    return {"changed": False}


def heading(step: StepAction, side: str) -> Result:
    """Say whether the node `goes` to that side."""
    page = book.page(step.host)
    goes_back = page.calls_off or bool(page.failure)
    return {"changed": False, "goes": page.turn.is_free and goes_back == (side == "old")}


def install(step: StepAction, side: str) -> Result:
    driver = _declarations.read(DriverSettings, {"nvidia_driver_hold"} & step.variables.keys(), step.variable)
    result = upgrade.call(step, "_upgrade.move.install", {"side": side, "holds": driver.hold})
    if result.get("reboot"):
        step.tell(Kind.INTERRUPTION, "reboot")
    return result


def bring_up(step: StepAction, side: str) -> Result:
    timeout = book.page(step.host).request.settings.timeout
    arguments = {"side": side, "timeout": timeout, "ignore": doctor_ignores(step)}
    result = upgrade.call(step, "_upgrade.move.bring_up", arguments)
    is_due = book.page(step.host).request.settings.require_acceptance or result.get("has_failed_acceptance", False)
    return {**result, "needs_acceptance": is_due}


def start_tests(step: StepAction) -> Result:
    from . import accept  # late, since few upgrades ask for it

    return upgrade.call(step, "_upgrade.acceptance.start", accept.orders(step))


def await_tests(step: StepAction) -> Result:
    from . import accept

    accept.follow(step)
    return upgrade.call(step, "_upgrade.acceptance.collect", {})


def note_failure(step: StepAction, stage: str, msg: str) -> Result:
    """Note that the way `forward`, the way `back` or the `return` to service has failed, and give all the `failure`."""
    with book.editing(step.host) as page:
        lead = {"back": "Going back failed too." if page.failure else "Going back failed."}.get(stage, "")
        page.failure = " ".join(filter(None, (page.failure, lead, msg)))
        page.turn.stays_drained = stage != "forward"
        if page.turn.is_free and not (page.halt or page.calls_off):
            _halt(step, page)
    return {"changed": False, "failure": page.failure}


def _halt(step: StepAction, page: Page) -> None:
    """Tell later runs at once, since the node may be lost on its way back, and this run with it."""
    failure = Failure(page.host, printable.moment(), printable.both_ends(page.failure, 360))
    own = keepers.ask(step, {page.host: ""}, "_upgrade.course.note_failure", {"failure": failure})[page.host]
    if own.get("has_moved", True):
        page.halt = failure
        keepers.ask(step, book.load().keepers, "_upgrade.ledger.add", {"ledger": Ledger(failures=[failure])})


def prepare_return(step: StepAction) -> Result:
    """Say whether the node `returns` to service, and give it the feature of the driver that it then has."""
    page = book.page(step.host)
    returns = page.turn.has_begun and not page.turn.stays_drained
    if returns and page.turn.is_free and (page.has_feature or page.request.settings.slurm_feature):
        return {**upgrade.call(step, "_upgrade.features.label", {}), "returns": True}
    return {"changed": False, "returns": returns}


def end(step: StepAction) -> Result:
    """Unlock the node, and note where it stands. One that stays drained is left to a later run."""
    with book.editing(step.host) as page:
        result = _unlock(step, page) if page.turn.has_begun else skipped("its turn has not begun")
        if result.get("failed"):
            page.failure, result = f"{page.failure} {result['msg']}".strip(), {"changed": False}
        page.turn.has_ended = True
        page.standing = _standing(page)
        page.only_waits = page.errand is Errand.DRAIN and page.turn.stays_drained
        if page.is_out and page.reason and not page.reason.startswith("gpufleet "):
            step.tell(Kind.NOTICE, f"the node stays out of service, as someone else has taken it out: {page.reason}")
        page.is_out = page.turn.stays_drained
        if page.failure and page.turn.has_begun:
            state = "stays drained" if page.turn.stays_drained else "has its earlier versions"
            page.failure += f" The node {state}."
        elif page.standing in (Standing.DONE, Standing.CALLED_OFF):
            word = "Finished" if page.turn.is_free and not page.calls_off else "Called off"
            result["ending"] = f"{word}: {result.get('versions') or 'it was not changed'}."
            step.tell(Kind.NOTICE, result["ending"])
            if page.turn.is_free:
                step.tell(Kind.HEADLINE, page.move)
    return result


def _unlock(step: StepAction, page: Page) -> Result:
    if page.turn.stays_drained:
        return upgrade.call(step, "_upgrade.course.leave", {})
    if page.is_due and not page.turn.is_free:
        return upgrade.call(step, "_upgrade.course.put_off", {})
    has_arrived = page.turn.is_free and not (page.calls_off or page.failure)
    return upgrade.call(step, "_upgrade.course.end", {"side": "new" if has_arrived else "old"})


def _standing(page: Page) -> Standing:
    if page.failure:
        return Standing.FAILED
    if page.turn.stays_drained:
        return Standing.DRAINING
    if page.is_due and not page.turn.is_free:
        return Standing.TO_DO
    return Standing.CALLED_OFF if page.request.settings.cancel else Standing.DONE
