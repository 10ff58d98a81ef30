"""One run at a time changes a node. An upgrade or a removal owns it from its drain to its end, across reboots."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from . import files, state_file
from .errors import VerdictError

PATH = f"{state_file.DIRECTORY}/lock.json"
_TURNS = "/run/gpufleet/steps"
FIELDS = {"run": str, "controller": str, "pid": int, "held_by": str}
LATER_FIELDS = {"started": int}  # which the first release did not write


class Owner(NamedTuple):
    """A run of ansible-playbook."""

    run: str
    controller: str
    pid: int
    name: str
    started: int = 0  # when the process began, in ticks since boot, which tells it from a later one with its id


@contextmanager
def turn(owner: Owner, displaced: str | None, *, is_preview: bool) -> Iterator[None]:
    """Have the node for one step, after any step under way, even a dead run's. `displaced` is a run that is over."""
    if is_preview:
        _refuse_others(owner, displaced)
        yield
        return
    files.make_directory(_TURNS)
    with files.locked(_TURNS):
        _refuse_others(owner, displaced)
        yield


def load() -> dict[str, Any] | None:
    return state_file.load(PATH, 1, FIELDS, LATER_FIELDS)


def _refuse_others(owner: Owner, displaced: str | None) -> None:
    holder = load()
    if holder and holder["run"] not in (owner.run, displaced):
        raise VerdictError(
            f"This node is locked by {holder['held_by']}. Wait for that run to end. If it was cut short, run that "
            "playbook again, and set gpufleet_break_lock if you do so from another Ansible controller.",
            {"holder": holder},
        )


def content(owner: Owner, playbook: str) -> dict[str, object]:
    since = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime())
    held_by = f"{playbook}, run by {owner.name} as process {owner.pid}, since {since}"
    process = {"controller": owner.controller, "pid": owner.pid, "started": owner.started}
    return {"run": owner.run, **process, "held_by": held_by}


def take(owner: Owner, playbook: str) -> None:
    files.make_directory(state_file.DIRECTORY)
    files.replace(PATH, state_file.dumps(1, content(owner, playbook)).encode())


def release() -> None:
    files.remove(PATH)
