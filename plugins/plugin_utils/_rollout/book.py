"""What a run of upgrade.yml knows of each node and of the fleet. Each task has a process of its own, so it is files.

A node's steps write only its own page. The fleet's is written by the steps that run once.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from ...module_utils._base import shapes
from ...module_utils._upgrade.ledger_rules import Failure, Ledger
from ...module_utils._upgrade.settings import UpgradeSettings
from .. import _notes
from .planning import Fleet, Node


@dataclass
class Request:
    """What is asked of a node, with its pins filled in."""

    settings: UpgradeSettings = field(default_factory=UpgradeSettings)
    origin: dict[str, str] = field(default_factory=dict)  # of those pins
    replans: bool = False  # a goal is stated, and so replaces that of a run that was cut short while it waited


@dataclass
class Turn:
    is_admitted: bool = False
    has_begun: bool = False
    is_busy: bool = False  # after its drain, or still at the end of the wait
    is_free: bool = False  # and so is moved
    stays_drained: bool = False
    has_ended: bool = False


@dataclass
class Page(Node):
    request: Request = field(default_factory=Request)
    is_batch_stated: bool = False
    move: str = ""
    reboots: bool = False
    calls_off: bool = False
    branch: str = ""  # where its version is left open
    driver: str = ""  # that it has
    goal: str = ""  # the driver that it is to have
    on_offer: list[str] = field(default_factory=list)
    agreed: str = ""  # the version of its branch in this run, if that is not its own choice
    has_feature: bool = False
    reason: str = ""  # why it is out of service
    cordoned: list[str] = field(default_factory=list)  # by an upgrade, in its cluster
    ledger: Ledger = field(default_factory=Ledger)  # its own copy
    turn: Turn = field(default_factory=Turn)
    left_out: str = ""  # why this run does nothing here
    failure: str = ""
    halt: Failure | None = None  # which later runs are told of


@dataclass
class Book(Fleet):
    is_rollout: bool = False  # and not the role alone, which only previews and downloads
    keepers: dict[str, str] = field(default_factory=dict)  # of the ledger, with their Pythons
    lease_ends: float = 0
    ledger: Ledger = field(default_factory=Ledger)
    other_run: str = ""  # that has the fleet
    stop: str = ""  # why no further node is touched
    is_halted: bool = False  # by an earlier run's failure
    round: str = ""
    wave: list[str] = field(default_factory=list)  # the hosts that have their turn now


def load() -> Book:
    found: Book = _load("rollout", Book) or Book()
    return found


def save(book: Book) -> None:
    _save("rollout", book)


def page(host: str) -> Page:
    found: Page = _load(f"rollout-{host}", Page) or Page(host)
    return found


def pages(hosts: Iterable[str]) -> list[Page]:
    return list(map(page, hosts))


def save_page(one: Page) -> None:
    _save(f"rollout-{one.host}", one)


@contextmanager
def editing(host: str) -> Iterator[Page]:
    """Give a host's page, and save it however the step ends."""
    one = page(host)
    try:
        yield one
    finally:
        save_page(one)


def _load(name: str, kind: type) -> Any:
    path = _notes.path(name)
    return shapes.load(kind, json.loads(path.read_bytes())) if path.exists() else None


def _save(name: str, value: object) -> None:
    _notes.store(_notes.path(name), shapes.as_data(value))
