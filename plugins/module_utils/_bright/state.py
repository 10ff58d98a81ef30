"""What the head node remembers of earlier runs, where Bright cannot be asked."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from .._base import files, state_file
from .._base.run import Run

_PATH = f"{state_file.DIRECTORY}/bright.json"
_FIELDS = {"ramdisks": dict, "assigned": dict, "slurm_awaits_restart": bool}
_LATER_FIELDS = {"cloned_from": dict, "own_gpus": list, "predates_own_gpus": bool}


@dataclass(frozen=True)
class State:
    ramdisks: dict[str, str] = field(default_factory=dict)  # by image, the digest of what it was made from
    assigned: dict[str, int] = field(default_factory=dict)  # by node, when it was given a new image
    slurm_awaits_restart: bool = False
    cloned_from: dict[str, str] = field(default_factory=dict)  # by category
    own_gpus: list[str] = field(default_factory=list)  # the categories and overlays whose GPUs we have set
    predates_own_gpus: bool = False  # the first release wrote the file, and did not note those


def load() -> State:
    stored = state_file.load(_PATH, 1, _FIELDS, _LATER_FIELDS)
    return State(**{"predates_own_gpus": True, **stored}) if stored else State()


def update(run: Run, **values: Any) -> None:
    if not run.check_mode:
        files.make_directory(state_file.DIRECTORY)
        files.replace(_PATH, state_file.dumps(1, asdict(replace(load(), **values))).encode())


def note_new_image(run: Run, nodes: Sequence[str]) -> None:
    """Keep updates from these nodes until they have booted. Call this before the commit."""
    if nodes:
        update(run, assigned=load().assigned | dict.fromkeys(nodes, int(time.time())))
