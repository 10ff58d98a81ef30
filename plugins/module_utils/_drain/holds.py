"""The note of what we have taken out of service outside Slurm. It outlasts the run, and a reboot."""

from __future__ import annotations

from typing import NamedTuple

from .._base import files, state_file
from .._base.data import is_exactly

PATH = f"{state_file.DIRECTORY}/drain.json"
_FIELDS = {"scheduler": str, "purpose": str, "reason": str, "parts": dict, "programs": str, "environment": dict}


class Hold(NamedTuple):
    scheduler: str
    purpose: str
    reason: str
    parts: dict[str, str]  # the vnodes or queues that we took out, each with the comment that it had
    programs: str  # with the environment, how to reach the scheduler while its daemon does not run
    environment: dict[str, str]


def load() -> list[Hold]:
    entries = (state_file.load(PATH, 1, {"holds": list}) or {"holds": []})["holds"]
    if not all(map(_is_sound, entries)):
        raise state_file.damaged(PATH, 1)
    return [Hold(*(entry[name] for name in Hold._fields)) for entry in entries]


def _is_sound(entry: object) -> bool:
    if not isinstance(entry, dict) or not all(is_exactly(entry.get(name), kind) for name, kind in _FIELDS.items()):
        return False
    return all(isinstance(value, str) for name in ("parts", "environment") for value in entry[name].values())


def of(scheduler: str, purpose: str | None = None) -> Hold | None:
    """Find the hold for that purpose, or without one the newest."""
    fitting = (one for one in reversed(load()) if one.scheduler == scheduler and purpose in (None, one.purpose))
    return next(fitting, None)


def keep(hold: Hold) -> None:
    """Note a hold. Call it before the drain, so that a run that dies leaves none that is not known as ours."""
    _save([*_without(hold.scheduler, hold.purpose), hold])


def drop(scheduler: str, purpose: str) -> None:
    if of(scheduler, purpose):
        _save(_without(scheduler, purpose))


def _without(scheduler: str, purpose: str) -> list[Hold]:
    return [one for one in load() if (one.scheduler, one.purpose) != (scheduler, purpose)]


def _save(holds: list[Hold]) -> None:
    if not holds:
        files.remove(PATH)
        return
    files.make_directory(state_file.DIRECTORY)
    files.replace(PATH, state_file.dumps(1, {"holds": [one._asdict() for one in holds]}).encode(), 0o600)
