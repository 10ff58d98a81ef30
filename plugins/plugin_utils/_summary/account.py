"""The account that a playbook's steps keep for its summary. Each task has a process of its own, so it is a file."""

from __future__ import annotations

import json
from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple

from .. import _notes

_OPENING, _ENTRIES = "summary-opening", "summary-entries"


class Kind(str, Enum):
    """In the summary's order. Each value is a key of its JSON."""

    INTERRUPTION = "interruptions"  # a drain, a restart or a reboot
    CLUSTER_CHANGE = "cluster_changes"
    FAILURE = "failures"
    UNREACHABLE = "unreachable"
    PENDING = "pending"
    HEADLINE = "headlines"  # names the chief among a host's changes, and stands for them all
    CHANGE = "changes"
    LEFTOVER = "leftovers"  # what we wrote, and is no longer asked for
    NOTICE = "notices"
    NAME = "names"  # of the host in its scheduler, so that lines which differ only in that are folded
    SETBACK = "setbacks"  # a step's failure, which a rescue may yet make good
    OF_FLEET = "notes"  # a line under no host


class Entry(NamedTuple):
    host: str
    kind: Kind
    text: str


class Opening(NamedTuple):
    playbook: str
    hosts: list[str]
    is_preview: bool
    file: str
    fail_on: str


def open_once(opening: Opening) -> None:
    _notes.store(_notes.path(_OPENING), opening)


def is_open() -> bool:
    return _notes.path(_OPENING).exists()


def opening() -> Opening:
    return Opening(*json.loads(_notes.path(_OPENING).read_bytes()))


def add(entries: Iterable[Entry]) -> None:
    """Append in one write, so that hosts' entries do not mix."""
    if text := "".join(json.dumps(entry) + "\n" for entry in entries):
        with _notes.path(_ENTRIES).open("ab", buffering=0) as file:
            file.write(text.encode())


def close() -> tuple[Opening, list[Entry]]:
    """Take all that was noted, and leave room for another playbook of the same run."""
    opened, path = opening(), _notes.path(_ENTRIES)
    lines = path.read_bytes().splitlines() if path.exists() else []
    path.unlink(missing_ok=True)
    _notes.path(_OPENING).unlink()
    return opened, [Entry(host, Kind(kind), text) for host, kind, text in map(json.loads, lines)]
