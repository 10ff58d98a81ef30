"""Stores what Docker cannot be asked: the settings that it has loaded, and which texts in its file are interim."""

from __future__ import annotations

import json
import os
from dataclasses import asdict, dataclass, field
from typing import NamedTuple

from ..._base import files, state_file
from ..._system import systemd

_FORMAT = 1


@dataclass
class Note:
    """The file's texts that one start of the daemon has loaded. It is kept under /run."""

    invocation: str = ""
    at_start: str | None = None
    at_reload: str | None = None
    # Where earlier releases kept the interim texts.
    final: str = ""
    passing: list[str] = field(default_factory=list)
    format: int = _FORMAT


def load(unit: systemd.Unit) -> Note:
    """Read the unit's note. One that cannot be read counts as none, which costs one restart at most."""
    try:
        note = Note(**json.loads(files.peek(_path(unit))))
    except (ValueError, TypeError):
        return Note()
    return note if note.format == _FORMAT else Note()


def store(unit: systemd.Unit, note: Note) -> None:
    files.make_directory(os.path.dirname(_path(unit)), 0o700)
    files.replace(_path(unit), json.dumps(asdict(note)).encode(), mode=0o600)


class InterimTexts(NamedTuple):
    """A file as it should be left, and the texts that stand in its place during a reload or restart."""

    final: str
    passing: list[str]


def load_interim(config: str) -> InterimTexts | None:
    stored = state_file.load(_interim_path(config), _FORMAT, {"final": str, "passing": list})
    return InterimTexts(**stored) if stored else None


def store_interim(config: str, interim: InterimTexts | None) -> None:
    """Keep them beside the file, since they have to outlast a reboot just as that does."""
    if interim:
        files.replace(_interim_path(config), state_file.dumps(_FORMAT, interim._asdict()).encode(), mode=0o600)
    elif os.path.exists(_interim_path(config)):  # on a read-only disk, removing nothing fails too
        files.remove(_interim_path(config))


def _interim_path(config: str) -> str:
    return f"{os.path.dirname(config)}/.{os.path.basename(config)}.gpufleet-loan"


def _path(unit: systemd.Unit) -> str:
    return f"{os.environ['XDG_RUNTIME_DIR'] if unit.user else '/run'}/gpufleet/{unit.name}.json"
