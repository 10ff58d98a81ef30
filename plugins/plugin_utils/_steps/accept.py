"""The steps of accept.yml. None fails its host, so that each node gets into the report; the verdicts come last."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import Any

from ansible.errors import AnsibleConnectionFailure

from ...module_utils._acceptance import result_rules
from ...module_utils._acceptance.reason_rules import PURPOSE
from ...module_utils._base import printable
from ...module_utils._base.errors import GpufleetError
from ...module_utils._system.settings import AcceptSettings, ReportSettings
from .._step_action import Result, StepAction, skipped
from .._summary.account import Kind
from . import accept_sheet, doctor, drain, host
from .accept_sheet import Sheet, account, call, editing, passed
from .node import doctor_ignores


def _orders(step: StepAction) -> dict[str, Any]:
    return {"settings": step.read(AcceptSettings), "ignore": doctor_ignores(step)}


def orders(step: StepAction) -> dict[str, Any]:
    """Give the tests for an upgrade, in which a node has its turn alone."""
    return {**_orders(step), "settings": replace(step.read(AcceptSettings), accept_pairs=[])}


def follow(step: StepAction) -> Result:
    """Wait for an upgrade's tests."""
    if step.read(AcceptSettings).accept_pairs:
        step.tell(Kind.NOTICE, "an upgrade leaves out the tests in pairs. Run accept.yml for those")
    return accept_sheet.follow(step, "progress.wait")


def look(step: StepAction) -> Result:
    kubectl_host = ""
    accept_sheet.forget(step.host)  # of an earlier playbook in this run
    with editing(step) as sheet:
        arguments = _orders(step)
        settings = arguments["settings"]
        sheet.is_lent = _is_lent(step, settings.accept_partners)
        if sheet.is_lent and not settings.accept_pairs:
            skip = "it is among gpufleet_accept_partners, and gpufleet_accept_pairs names no test"
        elif not (skip := host.find_python(step)):
            request = ("pairs.partner.look", {}) if sheet.is_lent else ("course.look", arguments)
            result = passed(call(step, *request, is_before_lock=True))
            skip, sheet.inherits = result["skip"], bool(result["inherits"])
        if skip:
            sheet.is_skipped = True
            step.tell(Kind.NOTICE, f"not tested: {skip}")
        else:
            kubectl_host = drain.kubectl_host(step)
        if settings.accept_pairs and not skip:
            wanted = {"settings": settings, "ansibles_address": str(step.variable("ansible_host", step.host))}
            sheet.offer = passed(step.call("_acceptance.pairs.means.offer", wanted))["offer"]
    return {"changed": False, "goes_on": sheet.goes_on, "kubectl_host": kubectl_host, "in_pairs": bool(sheet.offer)}


def _is_lent(step: StepAction, partners: list[str]) -> bool:
    """A misspelt name is refused, since the partner that it stands for would be put through all the tests."""
    names = [name.strip() for name in partners]
    for name in names:
        if name not in step.variables["groups"] and name not in step.variables["groups"]["all"]:
            raise GpufleetError(f"gpufleet_accept_partners has {name!r}. Name hosts or groups of the inventory.")
    return any(name == step.host or step.host in step.variables["groups"].get(name, ()) for name in names)


def look_for_pods(step: StepAction) -> Result:
    with editing(step) as sheet:
        if sheet.goes_on:
            found = passed(drain.look_for_pods(step))
            if not sheet.taken:
                sheet.was_cordoned = found["is_out"]
            if found["work"] and not sheet.inherits:
                raise GpufleetError(f"The node is busy with {', '.join(found['work'][:5])}. Run again once it is idle.")
    return {"changed": False}


def take(step: StepAction) -> Result:
    result: Result = {}
    with editing(step) as sheet:
        if sheet.goes_on:
            result = call(step, "course.take", {"is_lent": sheet.is_lent}, is_before_lock=True)
            sheet.taken = result.get("taken")  # also where one of its schedulers has refused the drain
            passed(result)
    return account(result)


def cordon(step: StepAction) -> Result:
    result: Result = {}
    with editing(step) as sheet:
        if sheet.goes_on:
            passed(result := drain.cordon(step, PURPOSE))
    look_for_pods(step)
    return account(result)


def start(step: StepAction) -> Result:
    """Start the tests, or give the node back at once where that cannot be."""
    results = []
    with editing(step) as sheet:
        if sheet.goes_on:
            own = ("course.start", {**_orders(step), "taken": sheet.taken})
            results.append(call(step, *(("pairs.partner.start", {}) if sheet.is_lent else own)))
            if busy := passed(results[0])["busy"]:
                raise GpufleetError(busy)
            sheet.has_started, sheet.is_in_rounds = True, sheet.is_lent
    with editing(step) as sheet:
        if sheet.taken and not (sheet.has_started or sheet.is_lost or step.check_mode):
            own = ("course.give_back", {"taken": sheet.taken})
            results.append(call(step, *(("pairs.partner.give_back", {}) if sheet.is_lent else own)))
            passed(results[-1])
    return {**account(results[-1] if results else {}), "is_running": sheet.has_started and not step.check_mode}


def wait(step: StepAction) -> Result:
    with editing(step) as sheet:
        if not sheet.is_lent:
            result = accept_sheet.follow(step, "progress.wait")
            sheet.acceptance, sheet.is_in_rounds = result["acceptance"], result.get("awaits_pairs", False)
    return {"changed": False}


def finish(step: StepAction) -> Result:
    result: Result = {}
    with editing(step) as sheet:
        if not sheet.is_lost:
            passed(result := call(step, *_ending(step, sheet)))
            sheet.acceptance = result.get("acceptance", sheet.acceptance)
    return account(result)


def _ending(step: StepAction, sheet: Sheet) -> tuple[str, dict[str, Any]]:
    if sheet.faults:
        return "pairs.partner.keep", {**_orders(step), "outcomes": sheet.faults}
    if sheet.is_lent:
        return "pairs.partner.give_back", {}
    return "course.finish", {"settings": step.read(AcceptSettings)}


def uncordon(step: StepAction) -> Result:
    result: Result = {}
    with editing(step) as sheet:
        is_given_back = sheet.taken and not (sheet.has_started or sheet.was_cordoned or sheet.is_lost)
        is_returned = sheet.is_lent and sheet.has_started and not sheet.faults
        if (sheet.has_passed or is_given_back or is_returned) and not sheet.trouble:
            passed(result := drain.uncordon(step, PURPOSE))
    return account(result)


def ask_doctor(step: StepAction) -> Result:
    """Get the node's part of the report, also where it was not tested."""
    with editing(step) as sheet:
        if step.notes.python and sheet.is_reported and not (sheet.is_lost or step.check_mode):
            with suppress(AnsibleConnectionFailure, GpufleetError):  # its acceptance stands without it
                answer = doctor.ask(step)
                sheet.doctor = {name: answer[name] for name in ("report", "msg") if name in answer}
    return {"changed": False}


def write_reports(step: StepAction) -> Result:
    sheets = {name: sheet for name, sheet in accept_sheet.load_all(step).items() if sheet.is_reported}
    if not step.check_mode and sheets:
        why = "A task failed on this host before its tests had a result. See that task's error in Ansible's output."
        unfinished = result_rules.untested(why, printable.moment())
        results = {
            name: {
                **(sheet.doctor or {"msg": "the doctor was not asked"}),
                "acceptance": sheet.acceptance or unfinished,
            }
            for name, sheet in sheets.items()
        }
        doctor.publish(step, results)
    elif sheets and (directory := step.read(ReportSettings).doctor_directory):
        step.tell(Kind.OF_FLEET, f"Would write the fleet's reports in {directory}")
    return {"changed": False, "has_nodes": bool(sheets)}


def verdict(step: StepAction) -> Result:
    """Fail a node that has not passed. Earlier, Ansible could have stopped the playbook for it."""
    sheet = accept_sheet.load(step.host)
    if not sheet.acceptance:
        return skipped("it was not to be tested")
    said = sheet.acceptance["reason"].rstrip(".")
    if not sheet.is_reported:
        step.tell(Kind.NOTICE, f"not taken as a partner: {said}")
        return skipped("it was only to be a partner")
    result: Result = {"changed": False, "acceptance": sheet.acceptance}
    if sheet.has_passed:
        step.tell(Kind.NOTICE, f"acceptance: {said}")
    failures = [] if sheet.has_passed else [f"{'Not accepted' if sheet.has_started else 'Not tested'}: {said}."]
    if message := " ".join(filter(None, [*failures, sheet.trouble])):
        step.tell(Kind.FAILURE, message)
        result |= {"failed": True, "msg": message}
    return result
