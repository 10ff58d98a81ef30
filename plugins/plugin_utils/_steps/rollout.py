"""The steps of upgrade.yml that concern the whole fleet. Each runs once, for a play or for a wave of nodes.

None of them fails, which would drop all hosts before the summary. They note a `stop`, and `close` reports it.
"""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ...module_utils._base import shapes
from ...module_utils._base.errors import GpufleetError
from ...module_utils._packages import agreement_rules
from ...module_utils._upgrade import ledger_rules
from ...module_utils._upgrade.ledger_rules import Ledger, Place
from .._rollout import book, closing, keepers, places, planning
from .._rollout.book import Book, Page, Turn
from .._rollout.planning import Errand, Standing
from .._step_action import Result, StepAction
from .._summary import account
from .._summary.account import Kind

_MOST_ASKED = 3  # nodes, for their scheduler's view


@contextmanager
def _fleet() -> Iterator[Book]:
    fleet = book.load()
    try:
        yield fleet
    except GpufleetError as error:
        fleet.stop = fleet.stop or str(error)
    book.save(fleet)


def enter(step: StepAction) -> Result:
    """Have the fleet for this run alone, and read what earlier ones have left."""
    book.save(Book(is_rollout=account.is_open() and account.opening().playbook == "upgrade"))
    with _fleet() as fleet:
        if fleet.is_rollout:
            keepers.enter(step, fleet, step.variable("ansible_play_hosts"))
    return {"changed": False}


def agree(step: StepAction) -> Result:
    """Choose one version for each branch, and see whether the rollout may go on, and with how many nodes."""
    with _fleet() as fleet:
        pages = book.pages(account.opening().hosts if fleet.is_rollout else step.variable("ansible_play_hosts"))
        _agree_on_versions(step, pages)
        if fleet.is_rollout and not fleet.stop and (step.check_mode or not fleet.other_run):
            _require_previews(pages)
            _take_stock(step, fleet, pages)
    return {"changed": False}


def _agree_on_versions(step: StepAction, pages: Sequence[Page]) -> None:
    seekers = {page.host: page for page in pages if page.on_offer}
    standings = {
        host: agreement_rules.Standing(
            page.branch, page.driver if page.driver.startswith(page.branch) else "", tuple(page.on_offer), True
        )
        for host, page in seekers.items()
    }
    agreed = agreement_rules.agree(standings)
    for host, remark in agreement_rules.remarks("driver", standings, agreed).items():
        step.tell(Kind.NOTICE, remark, host)
    for host, version in agreed.items():
        if version != seekers[host].goal:
            seekers[host].agreed = version
            book.save_page(seekers[host])


def _require_previews(pages: Sequence[Page]) -> None:
    """Stop unless every host that has answered has come this far."""
    if failed := [page for page in pages if page.standing in (Standing.UNSEEN, Standing.FAILED)]:
        for page in failed:
            page.standing = Standing.FAILED
            book.save_page(page)
        raise GpufleetError(
            f"No node was drained, since {closing.folded(failed)} could not be prepared. Mend the errors above, or "
            "leave those hosts out with --limit."
        )


def _take_stock(step: StepAction, fleet: Book, pages: Sequence[Page]) -> None:
    """Count the places that are taken, and heed the failures of earlier runs."""
    known, in_run = set(step.variables["groups"]["all"]), {page.host for page in pages}
    noted = {host: place for host, place in fleet.ledger.places.items() if host in known}
    results = keepers.ask(step, {host: "" for host in noted if host not in in_run}, "_upgrade.ledger.read")
    copies = {host: result for host, result in results.items() if "ledger" in result}
    theirs = [shapes.load(Ledger, result["ledger"]) for result in copies.values()]
    fleet.ledger = ledger_rules.merged([*theirs, *(page.ledger for page in pages), fleet.ledger])
    concerned = [page for page in pages if page.is_due or page.standing is Standing.DRAINING]
    absent = _absences(step, concerned)
    count = places.count(pages, noted, {host: result["is_held"] for host, result in copies.items()}, absent)
    fleet.ledger.places, fleet.out = count.places, {*count.places, *count.strangers}
    _set_limits(step, fleet, concerned, pages)
    lost = count.lost
    if any(page.request.settings.clear_failure for page in pages):
        lost = []
        _clear(step, fleet, pages, count.lost)
    if not step.check_mode and fleet.keepers:
        keepers.write(step, fleet)
    if any(page.is_due and not page.request.settings.cancel for page in pages):
        _require_no_failure(fleet, lost)


def _absences(step: StepAction, concerned: Sequence[Page]) -> dict[str, bool]:
    """Say of each node that the schedulers have out of service whether an upgrade took it out."""
    cordoned = {name: True for page in concerned for name in page.cordoned}
    cause = ""
    for host in [page.host for page in concerned if page.names][:_MOST_ASKED]:
        result = keepers.ask(step, {host: ""}, "_drain.drain.out_of_service")[host]
        if "absences" in result:
            return {one["node"]: places.is_ours(one["purpose"], one["reason"]) for one in result["absences"]} | cordoned
        cause = f"{host}: {result.get('unreached') or result['msg']}"
    if cause:
        raise GpufleetError(
            f"No node was drained, since the scheduler did not say which nodes are out of service. {cause}"
        )
    return cordoned


def _set_limits(step: StepAction, fleet: Book, concerned: Sequence[Page], pages: Sequence[Page]) -> None:
    """Where hosts have different values, the smallest counts."""
    groups = step.variables["groups"]
    nodes = {page.host for page in pages if page.driver}
    nodes.update(groups.get("slurm_nodes", ()), groups.get("kubernetes_nodes", ()))
    asked = [(page.request.settings, page.is_batch_stated) for page in concerned or pages]
    fleet.limit = min(planning.limit_of(one.max_unavailable, one.batch, len(nodes)) for one, _is_stated in asked)
    fleet.width = min([fleet.limit, *(max(one.batch, 1) for one, is_stated in asked if is_stated)])


def _clear(step: StepAction, fleet: Book, pages: Sequence[Page], lost: Sequence[str]) -> None:
    ledger = fleet.ledger
    for host in dict.fromkeys([*(failure.host for failure in ledger.failures), *lost]):
        step.tell(Kind.CHANGE, "clear its failure", host)
    ledger.places |= {host: Place(ledger.places[host].names) for host in lost}
    ledger.cleared += [failure.id for failure in ledger.failures]
    ledger.failures = []
    if not step.check_mode:
        holders = {page.host: "" for page in pages if page.ledger.failures}
        keepers.ask(step, holders, "_upgrade.ledger.add", {"ledger": Ledger(cleared=ledger.cleared)})


def _require_no_failure(fleet: Book, lost: Sequence[str]) -> None:
    """Stop after an earlier run's failure. A node that has gone silent in its upgrade may have died of it."""
    if fleet.ledger.failures:
        fleet.is_halted, first = True, fleet.ledger.failures[0]
        raise GpufleetError(
            f"The rollout is stopped, since the upgrade of {first.host} failed at {first.time}. {closing.CLEAR} "
            f"To resume the nodes that are draining, run with gpu_upgrade_cancel. The failure was: {first.cause}"
        )
    if lost:
        fleet.is_halted = True
        raise GpufleetError(
            f"The rollout is stopped, since {', '.join(lost)} was left in mid-upgrade, and does not answer. Bring it "
            "back and run again, or run once with -e gpu_upgrade_clear_failure=true."
        )


def plan(step: StepAction, round_name: str) -> Result:
    """Give the `hosts` of a round in their order, and the `sizes` of its waves."""
    planned = []
    with _fleet() as fleet:
        fleet.round, pages = round_name, book.pages(account.opening().hosts)
        if round_name == planning.ROUNDS[0] and not (fleet.stop or fleet.other_run):
            _require_previews(pages)  # and the downloads
        if not (fleet.stop or fleet.other_run or step.check_mode):
            by_host = {page.host: page for page in pages}
            planned = planning.waves(round_name, fleet, pages, time.time())
            for node, errand in (one for wave in planned for one in wave):
                node.errand = errand
                book.save_page(by_host[node.host])
    hosts = [node.host for wave in planned for node, _errand in wave]
    return {"changed": False, "hosts": hosts, "sizes": list(map(len, planned))}


def admit(step: StepAction) -> Result:
    """Say which `hosts` of this wave have their turn. Their places are in the ledger before they are drained."""
    with _fleet() as fleet:
        fleet.wave, pages = [], book.pages(step.variable("ansible_play_batch"))
        _require_no_setback(pages)
        ready = {page.host: page for page in pages if page.standing is not Standing.UNREACHABLE}
        chosen = [ready[node.host] for node in planning.admitted(fleet, list(ready.values()), time.time())]
        if chosen and not fleet.stop:
            taken = {page.host: Place(page.names, page.errand in (Errand.UPGRADE, Errand.WAIT)) for page in chosen}
            fleet.ledger.places |= taken
            waits = any(page.errand is Errand.WAIT for page in chosen)
            keepers.write(step, fleet, 2 * step.shared.drain_timeout if waits else 0)  # for pods, and then for jobs
            fleet.wave = list(taken)
            fleet.out.update(taken)
            for page in chosen:
                page.turn = Turn(is_admitted=True)
                book.save_page(page)
    return {"changed": False, "hosts": fleet.wave}


def settle(step: StepAction) -> Result:
    """Take in how the wave has ended, and say whether the round `is_over`."""
    with _fleet() as fleet:
        pages, fleet.wave = book.pages(fleet.wave), []
        for page in pages:
            _take_in(fleet, page)
        try:
            _require_no_setback(pages)
        finally:
            if pages:
                keepers.write(step, fleet)
    return {"changed": False, "is_over": bool(fleet.stop) or (fleet.round == "canary" and fleet.has_canary)}


def _take_in(fleet: Book, page: Page) -> None:
    if page.halt:
        fleet.ledger.failures.append(page.halt)
    if not page.turn.has_ended:
        page.standing = Standing.UNREACHABLE
        book.save_page(page)
        fleet.stop = f"The rollout stopped at {page.host}, which was lost in mid-upgrade. Run again once it answers."
    elif page.turn.stays_drained:
        fleet.ledger.places[page.host] = Place(page.names)
    else:
        fleet.ledger.places.pop(page.host, None)
        fleet.out.discard(page.host)
        fleet.has_canary |= page.turn.is_free and page.standing is Standing.DONE


def _require_no_setback(pages: Sequence[Page]) -> None:
    if failed := [page for page in pages if page.standing is Standing.FAILED]:
        raise GpufleetError(f"The rollout stopped at {closing.folded(failed)}.")


def close(step: StepAction) -> Result:
    """Give the fleet up, tell the summary what is left, and give the run's `refusal`, if it is to fail."""
    fleet, opening = book.load(), account.opening()
    keepers.leave(step, fleet)
    pages = book.pages(opening.hosts)
    for host, kind, text in closing.entries(fleet, pages, time.time(), is_preview=opening.is_preview):
        step.tell(kind, text, host)
    refusal = closing.refusal(fleet, pages, is_preview=opening.is_preview)
    book.save(Book())
    return {"changed": False, "refusal": refusal, "tally": closing.tally(fleet, pages)}
