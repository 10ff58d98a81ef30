"""A host's copy of the rollout's ledger, and the lease by which one run at a time has the fleet."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from .._base import files, node_lock, shapes, state_file
from .._base.errors import VerdictError
from . import ledger_rules, state
from .ledger_rules import Ledger

LEASE_PATH = "/run/gpufleet/rollout-lock.json"
_FIELDS = {"places": dict, "failures": list, "cleared": list}
_LEASE_FIELDS = {**node_lock.FIELDS, "until": int}


class Copy(NamedTuple):
    ledger: Ledger
    holder: dict[str, Any] | None  # of a lease that has not run out
    is_held: bool  # an upgrade is under way on this very host


class Claim(NamedTuple):
    owner: node_lock.Owner
    seconds: int
    displaced: str = ""  # a run that is over
    is_late: bool = False  # the owner's lease has run out, so another run may have come and gone


def load() -> Ledger:
    try:
        found: Ledger = shapes.load(Ledger, state_file.load(state.LEDGER_PATH, 1, _FIELDS) or {})
    except (AttributeError, KeyError, TypeError):
        raise state_file.damaged(state.LEDGER_PATH, 1) from None
    if None in (*found.places.values(), *found.failures):
        raise state_file.damaged(state.LEDGER_PATH, 1)
    return found


def read() -> Copy:
    lease = _lease()
    return Copy(load(), lease if lease and lease["until"] > time.time() else None, state.is_under_way())


def enter(claim: Claim) -> Copy:
    """Take the lease, and give the ledger as the last run has left it."""
    with _alone():
        copy = read()
        _take(claim)
    return copy._replace(holder=None)


def write(claim: Claim, ledger: Ledger) -> None:
    """Renew the lease, and store the places. Failures add up."""
    with _alone():
        _take(claim)
        stored = load()
        stored.places = {}
        _save(ledger_rules.merged([stored, ledger]))


def add(ledger: Ledger) -> None:
    """Store failures, or that they are cleared. That needs no lease."""
    with _alone():
        _save(ledger_rules.merged([load(), ledger]))


def leave(run_id: str) -> None:
    with _alone():
        if (lease := _lease()) and lease["run"] == run_id:
            files.remove(LEASE_PATH)


@contextmanager
def _alone() -> Iterator[None]:
    files.make_directory(os.path.dirname(LEASE_PATH))
    with files.locked(os.path.dirname(LEASE_PATH)):
        yield


def _lease() -> dict[str, Any] | None:
    return state_file.load(LEASE_PATH, 1, _LEASE_FIELDS, node_lock.LATER_FIELDS)


def _take(claim: Claim) -> None:
    lease, now = _lease(), int(time.time())
    is_own = bool(lease and lease["run"] == claim.owner.run)
    if lease and not is_own and lease["run"] != claim.displaced and lease["until"] > now:
        raise VerdictError(f"The fleet is locked by {lease['held_by']}.", {"holder": lease})
    if claim.is_late and not is_own:
        raise VerdictError(
            "This run's lock on the fleet has run out, and another run may have upgraded nodes.", {"is_lost": True}
        )
    content = lease if lease and is_own else node_lock.content(claim.owner, "upgrade.yml")
    files.replace(LEASE_PATH, state_file.dumps(1, {**content, "until": now + claim.seconds}).encode())


def _save(ledger: Ledger) -> None:
    if ledger == Ledger():
        files.remove(state.LEDGER_PATH)
    elif ledger != load():
        files.make_directory(state_file.DIRECTORY)
        files.replace(state.LEDGER_PATH, state_file.dumps(1, shapes.as_data(ledger)).encode())
