"""The steps of upgrade.yml that prepare one node: its preview, and its downloads."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from ansible.errors import AnsibleConnectionFailure

from ...module_utils._base import shapes
from ...module_utils._base.errors import GpufleetError
from ...module_utils._system.own_names import AWAITS_UPGRADE
from ...module_utils._upgrade.ledger_rules import Ledger
from ...module_utils._upgrade.settings import UpgradeSettings
from .. import _declarations, _notes, _run_identity
from .._rollout import asking, book, closing, keepers, places
from .._rollout.book import Page
from .._rollout.planning import Standing
from .._step_action import Result, StepAction, skipped
from .._summary.account import Kind
from . import drain

_LEFT_ALONE = ("remove.yml", "retire.yml", "accept.yml")
_NOT_DUE = {"is_due": False, "kubectl_host": ""}
_OWN_FIELDS = ("outlook", "ledger", "on_offer", "wanted_by")  # which a thousand registered results need not hold


def connect(step: StepAction) -> Result:
    """Find out whether the host answers. A dead one fails a run that is to finish the fleet, and no other."""
    with book.editing(step.host) as page:
        # No role's defaults are loaded yet.
        vars(page).update(vars(Page(step.host, is_batch_stated="gpu_upgrade_batch" in step.variables)))
        waits = _declarations.read(UpgradeSettings, {"gpu_upgrade_wait"} & step.variables.keys(), step.variable).wait
        try:
            step._low_level_execute_command("true", sudoable=False)
        except AnsibleConnectionFailure as error:
            page.standing = Standing.UNREACHABLE
            if waits:
                raise
            step.tell(Kind.UNREACHABLE, str(error))
    return {"changed": False, "is_unreachable": page.standing is Standing.UNREACHABLE}


def call(step: StepAction, function: str, arguments: Mapping[str, Any], *, is_before_lock: bool = False) -> Result:
    may_displace = partial(_run_identity.may_displace, step, is_before_lock=is_before_lock, leaves_alone=_LEFT_ALONE)
    return step.call(function, arguments, heeds_lock=True, may_displace=may_displace)


def require_remote(step: StepAction) -> None:
    if step.is_local:
        raise GpufleetError(
            "Ansible cannot reboot the node it runs on. Set gpu_upgrade_reboot to false, or run from another machine "
            "over SSH."
        )


@contextmanager
def _preparing(step: StepAction) -> Iterator[Page]:
    """Give the node's page. After an error no node is drained, and all hosts may fail, so the lease goes at once."""
    with book.editing(step.variables["inventory_hostname"]) as page:
        try:
            yield page
        except AnsibleConnectionFailure:
            page.standing = Standing.UNREACHABLE
            raise
        except GpufleetError:
            page.standing = Standing.FAILED
            if _notes.mark("rollout given up"):
                keepers.leave(step, book.load())
            raise


def passed(result: Result) -> Result:
    if result.get("failed"):
        raise GpufleetError(str(result.get("msg") or result.get("module_stderr")))
    return result


def preview(step: StepAction) -> Result:
    fleet = book.load()
    with _preparing(step) as page:
        vars(page).update(vars(Page(page.host, is_batch_stated=page.is_batch_stated)))
        if step.notes.skip:
            page.standing = Standing.SKIPPED
            return {**skipped(step.notes.skip), **_NOT_DUE}
        page.request = asking.request(step)
        page.waits = page.request.settings.wait
        page.patience = None if step.shared.drain_kill else step.shared.drain_timeout
        if fleet.stop or (fleet.other_run and not step.check_mode):
            page.left_out = "another run has locked the fleet" if fleet.other_run else "the rollout could not begin"
            return {**skipped(page.left_out), **_NOT_DUE}
        if page.request.settings.reboot:
            require_remote(step)
        return _survey(step, page)


def _survey(step: StepAction, page: Page) -> Result:
    result = call(step, "_upgrade.survey.preview", vars(page.request), is_before_lock=True)
    if (holder := result.get("holder")) and not page.waits and holder["held_by"].startswith(_LEFT_ALONE):
        page.standing, page.left_out = Standing.TO_DO, f"the node is locked by {holder['held_by']}"
        return {**skipped(page.left_out), **_NOT_DUE}
    _note_preview(page, passed(result))
    line = result["line"]
    for module in result["lost_modules"]:
        step.tell(
            Kind.NOTICE, f"the upgrade unloads {module} and cannot load it again, since modprobe does not know it"
        )
    if page.is_due and page.request.settings.require_acceptance:
        line += _preview_acceptance(step, page)
    if page.only_waits and not page.is_due:
        line = "To be called off. Nothing has been changed, so the node is only resumed."
    elif page.is_due and page.work and page.free_at:
        line += f" Free by {closing.moment(page.free_at)}."
    kept = {name: value for name, value in result.items() if name not in _OWN_FIELDS}
    is_concerned = page.is_due or page.only_waits
    kubectl_host = drain.kubectl_host(step) if is_concerned else ""
    is_change = is_concerned and step.check_mode
    return {**kept, "changed": is_change, "line": line, "remarks": [line], "kubectl_host": kubectl_host}


def _preview_acceptance(step: StepAction, page: Page) -> str:
    """Refuse tests that cannot run, before any drain. A node that is half moved may lack DCGM's engine for now."""
    from . import accept  # late, since few upgrades ask for it

    if not page.has_moved:
        passed(step.call("_upgrade.acceptance.require_means", accept.orders(step)))
    return " It has to pass the acceptance tests."


def _note_preview(page: Page, result: Result) -> None:
    page.has_moved, page.calls_off, page.reboots = result["has_moved"], result["calls_off"], result["reboots"]
    page.is_due = result["is_due"] and (page.has_moved or not page.calls_off)
    page.move, page.branch, page.on_offer = result["move"], result["branch"], result["on_offer"]
    page.driver, page.goal = ((result[side] or {}).get("driver") or "" for side in ("old", "new"))
    page.ledger = shapes.load(Ledger, result["ledger"])
    is_ours = "outlook" in result and note_look(page, result)
    is_marked = result["is_draining"] or result["has_begun"] or AWAITS_UPGRADE in page.reason
    page.only_waits = is_marked and not page.has_moved
    if is_marked or is_ours:
        page.standing = Standing.DRAINING
    elif page.is_due:
        page.standing = Standing.TO_DO
    else:
        page.standing = Standing.SKIPPED if page.request.settings.cancel else Standing.DONE


def note_look(page: Page, result: Result) -> bool:
    """Take in a look at the node, and say whether an upgrade has it out of service."""
    outlook = result["outlook"]
    page.work, page.free_at, page.names = outlook["work"], outlook["free_at"], outlook["names"]
    page.is_out, page.reason = outlook["is_out"], outlook["reason"]
    page.has_feature, page.wanted_by = result["has_feature"], result["wanted_by"]
    return places.is_ours(outlook["purpose"], outlook["reason"])


def note_pods(page: Page, result: Result) -> None:
    """Add Kubernetes' view. A pod has no end, and its programs are not work of their own."""
    if result["work"]:
        page.work, page.free_at = [*result["work"], *(one for one in page.work if not one.startswith("program "))], None
    page.names = list(dict.fromkeys([*page.names, *result["names"]]))
    page.is_out |= result["is_out"]
    page.cordoned = [name for name, purpose in result["cordoned"].items() if purpose == places.PURPOSE]


def preview_pods(step: StepAction) -> Result:
    with _preparing(step) as page:
        result = passed(drain.look_for_pods(step, page.reboots))
        note_pods(page, result)
        if result["purpose"] == places.PURPOSE:
            page.standing = Standing.DRAINING
    return {"changed": False, "work": result["work"], "remarks": [f"In the way: {pod}." for pod in result["work"]]}


def fetch(step: StepAction) -> Result:
    """Download what the node does not have yet, for the version that the run has agreed on."""
    fleet = book.load()
    with _preparing(step) as page:
        if fleet.stop or not page.is_due:
            return skipped("nothing is due")
        remarks = []
        if page.agreed:
            page.request.settings = replace(page.request.settings, driver=page.agreed)
            with_pods = page.work, page.free_at, page.names, page.is_out
            remarks = _survey(step, page)["remarks"]
            page.work, page.free_at, page.names, page.is_out = with_pods
        if not page.is_due:
            return {"changed": False, "remarks": remarks}
        return {
            **passed(call(step, "_upgrade.plan.fetch", vars(page.request), is_before_lock=True)),
            "remarks": remarks,
        }


def label(step: StepAction) -> Result:
    """Give the node the feature of the driver that it has. Slurm forgets it when it reads its files again."""
    fleet = book.load()
    with _preparing(step) as page:
        is_asked = page.request.settings.slurm_feature and page.names and not page.has_moved
        if not is_asked or (fleet.stop and not fleet.is_halted):
            return skipped("no feature is asked for")
        return passed(call(step, "_upgrade.features.label", {}, is_before_lock=True))


def verdict(step: StepAction) -> Result:
    """Fail a host whose turn has failed. Earlier, Ansible could have stopped the playbook for it."""
    failure = book.page(step.host).failure
    return {"changed": False, "failed": True, "msg": failure} if failure else skipped("it has not failed")
