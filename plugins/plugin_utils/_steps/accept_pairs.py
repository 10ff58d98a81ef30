"""The steps of accept.yml for the tests between nodes. Each plans for the fleet once, and acts on its own host."""

from __future__ import annotations

import json
import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ...module_utils._acceptance.pairs.bout_rules import UNRUN, Bout, Offer, Reading, listed
from ...module_utils._acceptance.result_rules import FAILED
from ...module_utils._base import files, shapes
from ...module_utils._base.errors import GpufleetError
from ...module_utils._system.settings import AcceptSettings
from .. import _notes
from .._pairs import outcome_text, pairing_rules
from .._pairs.judging_rules import Judge
from .._pairs.pairing_rules import Match
from .._step_action import Result, StepAction
from .._summary.account import Kind
from . import accept_sheet
from .accept_sheet import Sheet, account, call, editing, passed

Sheets = Mapping[str, Sheet]
_SECONDS_TO_START = 5  # for one node. Ansible starts `forks` of them at a time


def _share(step: StepAction, plan: Callable[[Sheets], Mapping[str, object]]) -> Any:
    """Give this host's share of a plan. The task's first host makes it, before any has changed its sheet."""
    name = f"pairs-{step._task._uuid}"
    with files.locked(str(_notes.path(name).parent)):
        if not _notes.is_marked(name):
            for host, share in plan(accept_sheet.load_all(step)).items():
                _notes.store(_notes.path(f"{name}-{host}"), shapes.as_data(share))
            _notes.mark(name)
    own = _notes.path(f"{name}-{step.host}")
    return json.loads(own.read_bytes()) if own.exists() else None


def _offers(sheets: Sheets, takes_part: Callable[[Sheet], bool]) -> dict[str, Offer]:
    return {name: shapes.load(Offer, one.offer) for name, one in sheets.items() if one.offer and takes_part(one)}


def _lent(sheets: Sheets) -> set[str]:
    return {name for name, sheet in sheets.items() if sheet.is_lent}


def _is_at_hand(sheet: Sheet) -> bool:
    return sheet.is_in_rounds and not (sheet.dropped or sheet.is_lost)


def survey(step: StepAction) -> Result:
    """Drain no node that would have no partner, and no partner that none needs."""
    actions = []
    share = _share(step, _survey)
    with editing(step) as sheet:
        if not sheet.goes_on:
            return {"changed": False}
        if "lonely" in share:
            raise GpufleetError(
                f"No other idle node of this run can test {listed(share['lonely'])} with this node. Add two nodes "
                "of the same kind to --limit and to gpufleet_accept_partners, or leave that test out of "
                "gpufleet_accept_pairs."
            )
        if not (share or sheet.inherits):
            sheet.is_skipped = True
            step.tell(Kind.NOTICE, "not taken as a partner: no node of this run needs it")
        elif share and step.check_mode:
            actions = [f"test {listed(parts)} with {partner}, in round 1" for partner, parts in share["bouts"]]
            actions.append("try what is slow or fails again, with good partners")
    return {"changed": bool(actions), "actions": actions}


def _survey(sheets: Sheets) -> dict[str, dict[str, list[Any]]]:
    fleet = {host: offer.parts for host, offer in _offers(sheets, lambda sheet: sheet.goes_on).items()}
    lonely = pairing_rules.without_partner(fleet, _lent(sheets))
    shares: dict[str, dict[str, list[Any]]] = {
        host: {"lonely": lonely[host]} if host in lonely else {} for host in fleet
    }
    able = {host: parts for host, parts in fleet.items() if host not in lonely}
    for hosts, parts in pairing_rules.first_round(able, _lent(sheets)):
        for host, partner in (hosts, hosts[::-1]):
            shares[host].setdefault("bouts", []).append((partner, parts))
    return shares


@contextmanager
def _in_rounds(step: StepAction) -> Iterator[Sheet]:
    """A node that has a setback leaves the rounds, and is judged by the readings that it has."""
    with editing(step) as sheet:  # pylint: disable=contextmanager-generator-missing-cleanup
        try:
            yield sheet
        except GpufleetError as error:
            sheet.dropped = str(error)


def start(step: StepAction, number: int) -> Result:
    result: Result = {}
    forks = int(step.variables["ansible_forks"])
    share = _share(step, lambda sheets: _round(sheets, number, forks))
    with _in_rounds(step) as sheet:
        if share:
            step.secrets.update(bout["key"] for bout in share["bouts"])
            result = passed(call(step, "pairs.rounds.start", {"settings": step.read(AcceptSettings), **share}))
            sheet.round_id = share["orders"]["id"]
    return account(result)


def _round(sheets: Sheets, number: int, forks: int) -> dict[str, dict[str, Any]]:
    offers, matches = _offers(sheets, _is_at_hand), _matches(sheets, number)
    seconds = {host: offer.seconds for host, offer in offers.items()}
    meeting = max(seconds.values(), default=0) + _SECONDS_TO_START * (len(offers) // forks)
    common = {"id": secrets.token_hex(8), "number": number, "meeting_seconds": meeting}
    shares: dict[str, dict[str, Any]] = {}
    # One may be started as late as the meeting allows, and then wait as long for another.
    for (hosts, parts), ends_after in zip(matches, pairing_rules.ends(matches, seconds, 2 * meeting)):
        key, limit = secrets.token_hex(32), max(seconds[host] for host in hosts)
        for host, partner in (hosts, hosts[::-1]):
            orders = {**common, "host": host, "address": offers[host].address}
            address, port = offers[partner].address, offers[partner].port
            bout = Bout(partner, address, port, host == hosts[0], key, parts, limit, ends_after)
            shares.setdefault(host, {"orders": orders, "bouts": []})["bouts"].append(bout)
    return shares


def _matches(sheets: Sheets, number: int) -> list[Match]:
    fleet = {host: offer.parts for host, offer in _offers(sheets, _is_at_hand).items()}
    if number == 1:
        return pairing_rules.first_round(fleet, _lent(sheets))
    judge = _judge(sheets)
    needs = {host: names for host in fleet if (names := judge.needs(host, is_lent=sheets[host].is_lent))}
    return pairing_rules.second_round(fleet, needs, {host: judge.proven(host) for host in fleet}, _readings(sheets))


def _readings(sheets: Sheets) -> list[Reading]:
    """Both ends have each. Where one has dropped out they differ, and the other may have come further."""
    found: dict[tuple[object, ...], Reading] = {}
    for data in (one for sheet in sheets.values() for one in sheet.readings):
        reading: Reading = shapes.load(Reading, data)
        key = (reading.round, reading.part, reading.hosts)
        if key not in found or _worth(reading) > _worth(found[key]):
            found[key] = reading
    return sorted(found.values(), key=lambda one: one.round)


def _worth(reading: Reading) -> tuple[bool, bool]:
    """An end that has given up knows why, and its partner does not."""
    return reading.result.status != UNRUN, not reading.result.is_hearsay


def _judge(sheets: Sheets) -> Judge:
    return Judge(_offers(sheets, lambda sheet: sheet.is_in_rounds), _readings(sheets))


def wait(step: StepAction) -> Result:
    with _in_rounds(step) as sheet:
        round_id, sheet.round_id = sheet.round_id, ""
        if round_id:
            result = accept_sheet.follow(step, "pairs.rounds.wait", {"round_id": round_id})
            sheet.readings += result["readings"]
            sheet.dropped = result["stopped"]
    return {"changed": False}


def conclude(step: StepAction) -> Result:
    share = _share(step, _verdicts)
    with editing(step) as sheet:
        if not share or sheet.is_lost:
            return {"changed": False}
        if sheet.is_lent:
            sheet.faults = [one for one in share["outcomes"] if one["status"] == FAILED]
            share["notices"] = [f"it has dropped out as a partner: {sheet.dropped}"] if sheet.dropped else []
        else:
            result = passed(call(step, "pairs.rounds.conclude", {"outcomes": share["outcomes"]}))
            sheet.acceptance = result["acceptance"]
        for notice in share["notices"]:
            step.tell(Kind.NOTICE, notice)
    return {"changed": False}


def _verdicts(sheets: Sheets) -> dict[str, dict[str, object]]:
    judge = _judge(sheets)
    return {
        host: {
            "outcomes": outcome_text.outcomes(judge, host, sheets[host].dropped),
            "notices": outcome_text.notices(judge, host),
        }
        for host in judge.offers
    }
