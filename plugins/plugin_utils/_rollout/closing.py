"""What the summary says of a rollout: each node that is not done, and the tally."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator, Sequence

from ...module_utils._base import printable
from ...module_utils._editors import hostlist
from .._summary import account
from .._summary.account import Entry, Kind
from . import book, planning
from .book import Book, Page
from .planning import Errand, Standing

CLEAR = "Mend the cause, and run once with -e gpu_upgrade_clear_failure=true."
_EARLY_STOP = "The playbook stopped early."  # which the summary's heading says
_TALLIED = (Standing.DONE, Standing.DRAINING, Standing.TO_DO, Standing.FAILED)
# In words, since the summary folds lines that differ only in numbers.
_SPANS = {3600: "an hour", 86400: "a day", 7 * 86400: "a week"}


def after_early_stop() -> None:
    fleet, opening = book.load(), account.opening()
    fleet.stop = fleet.stop or _EARLY_STOP
    account.add(entries(fleet, book.pages(opening.hosts), time.time(), is_preview=opening.is_preview))


def entries(fleet: Book, pages: Sequence[Page], now: float, *, is_preview: bool) -> Iterator[Entry]:
    errands = planning.forecast(fleet, pages, now) if is_preview and not fleet.stop else {}
    for page in pages:
        yield from (Entry(page.host, Kind.NAME, name) for name in page.names if name != page.host)
        if page.failure:
            yield Entry(page.host, Kind.FAILURE, page.failure)
        elif page.host in errands:
            yield from _foreseen(page, errands[page.host], now)
        elif pending := _pending(fleet, page, now):
            yield Entry(page.host, Kind.PENDING, pending)
    for failure in fleet.ledger.failures if fleet.is_halted else ():
        yield Entry(failure.host, Kind.FAILURE, f"Its upgrade failed in the run of {failure.time}. {failure.cause}")
    for note in _notes(fleet, pages):
        yield Entry("", Kind.OF_FLEET, note)


def _foreseen(page: Page, errands: Sequence[Errand], now: float) -> Iterator[Entry]:
    def interruption(text: str) -> Entry:
        return Entry(page.host, Kind.INTERRUPTION, text)

    reloads = page.goal != page.driver or page.move.startswith("load")
    load = "reboot" if page.reboots else "reload the module" if reloads else "resume"
    if Errand.RESUME in errands:
        yield Entry(page.host, Kind.CHANGE, "resume it unchanged")
    last = errands[-1]
    if last is Errand.DRAIN or (last is Errand.UPGRADE and page.work):
        yield interruption("drain, and leave it draining for a later run")
        yield Entry(page.host, Kind.PENDING, _busy("draining", page, now))
    elif last is Errand.RESUME:
        if page.is_due:
            yield Entry(page.host, Kind.PENDING, _wanted(page) or _busy("busy", page, now))
    else:
        yield Entry(page.host, Kind.HEADLINE, page.move)
        if page.work:
            limit = (
                "ended at gpufleet_drain_timeout" if page.patience is None else f"waited for up to {page.patience} s"
            )
            yield interruption(
                f"drain and {load} after work that lasts {_span(page, now)} ({limit}). {in_the_way(page)}"
            )
        else:
            yield interruption(f"drain and {load}")


def _pending(fleet: Book, page: Page, now: float) -> str:
    if page.left_out:
        return f"the upgrade, since {page.left_out}"
    if page.standing is Standing.DRAINING and not page.is_due:
        remedy = "A later run of upgrade.yml resumes it" if page.only_waits else "Resume it yourself once it is sound"
        why = page.reason or "an upgrade has cordoned it"
        return f"resuming the node, which needs no upgrade. {remedy}. It is out of service for: {why}"
    if not page.is_open:
        return ""
    if fleet.stop:
        node = "a draining node" if page.standing is Standing.DRAINING else "a node"
        return f"the upgrade of {node} in a stopped rollout. Once the rollout goes on, a run will {page.move}"
    if page.work and not page.wanted_by:
        return _busy("draining" if page.standing is Standing.DRAINING else "busy", page, now)
    return _wanted(page) or f"the upgrade of a node that is free. A later run will {page.move}"


def _wanted(page: Page) -> str:
    jobs = printable.line(", ".join(page.wanted_by), 100)
    kept = "the upgrade of a node that is kept for waiting jobs that ask for its driver's feature"
    return jobs and f"{kept}. A later run will {page.move}. The jobs are: {jobs}"


def _busy(word: str, page: Page, now: float) -> str:
    return (
        f"the upgrade of a node that is {word} for {_span(page, now)}. A later run will {page.move}. {in_the_way(page)}"
    )


def _span(page: Page, now: float) -> str:
    if page.free_at is None:
        return "an unknown time"
    return next((f"up to {name}" for most, name in _SPANS.items() if page.free_at <= now + most), "over a week")


def in_the_way(page: Page) -> str:
    end = f" until {moment(page.free_at)}" if page.free_at else ""
    return f"In the way{end}: {printable.line(', '.join(page.work), 100) or 'nothing'}"


def moment(epoch: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%MZ", time.gmtime(epoch))


def _notes(fleet: Book, pages: Sequence[Page]) -> Iterator[str]:
    if fleet.other_run:
        yield f"The fleet is locked by {fleet.other_run}."
    if fleet.ledger.failures:
        names = _folded([failure.host for failure in fleet.ledger.failures])
        yield f"No node is upgraded while the failure of {names} stands. {CLEAR}"
    elif fleet.stop not in ("", _EARLY_STOP):
        yield fleet.stop
    if elsewhere := _elsewhere(fleet, pages):
        yield elsewhere
    yield tally(fleet, pages)


def _elsewhere(fleet: Book, pages: Sequence[Page]) -> str:
    names = fleet.out - {page.host for page in pages if page.standing is not Standing.UNREACHABLE}
    if not names:
        return ""
    return (
        f"These nodes are out of service for the upgrade, and beyond this run's reach: {_folded(list(names))}. "
        f"They count against gpu_upgrade_max_unavailable, which is {fleet.limit}. "
        "To stop a dead node from counting, drain it in its scheduler with a reason of your own."
    )


def tally(fleet: Book, pages: Sequence[Page]) -> str:
    """Count the run's nodes. A failure that stops it counts too, wherever that was."""
    standings = {page.host: page.standing for page in pages}
    standings |= {failure.host: Standing.FAILED for failure in fleet.ledger.failures if fleet.is_halted}
    counts = Counter(standings.values())
    rarer = [one for one in (Standing.CALLED_OFF, Standing.UNREACHABLE, Standing.UNSEEN) if counts[one]]
    return f"Upgrade: {', '.join(f'{counts[one]} {one.value}' for one in (*_TALLIED, *rarer))}."


def refusal(fleet: Book, pages: Sequence[Page], *, is_preview: bool) -> str:
    """Say why the run as a whole fails. One that was not to wait has done its part, whatever is left."""
    if fleet.is_halted or (fleet.stop and not any(page.standing is Standing.FAILED for page in pages)):
        return fleet.stop
    if all(page.standing is Standing.UNREACHABLE for page in pages):
        return "No host has answered, so nothing was upgraded. Check the inventory and the connection."
    if fleet.stop or is_preview:
        return ""
    if fleet.other_run and any(page.left_out and page.waits for page in pages):
        return (
            f"The fleet is locked by {fleet.other_run}. Wait until that run has ended. If it was cut short, run "
            "again from the same Ansible controller, or with gpufleet_break_lock."
        )
    if not (left := [page for page in pages if page.is_open and page.waits]):
        return ""
    causes = [f"The upgrade is not finished on {folded(left)}."]
    if busy := next((page for page in left if page.work), None):
        end = f", until {moment(busy.free_at)}" if busy.free_at else ""
        causes.append(f"{busy.host} still has {printable.line(', '.join(busy.work), 200)}{end}.")
        causes.append("Raise gpufleet_drain_timeout, or run from cron with gpu_upgrade_wait=false.")
    return " ".join([*causes, _elsewhere(fleet, pages)]).strip()


def folded(pages: Sequence[Page]) -> str:
    return _folded([page.host for page in pages])


def _folded(hosts: Sequence[str]) -> str:
    return printable.line(hostlist.fold(hostlist.in_order(set(hosts))), 200)
