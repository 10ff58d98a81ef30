"""An upgrade that is prepared or under way. It lets the next run finish one that was cut short, or call it off."""

from __future__ import annotations

import shutil
from typing import Any

from .._base import files, state_file
from .._base.errors import GpufleetError

PATH, _CACHE = f"{state_file.DIRECTORY}/upgrade.json", "/var/cache/gpufleet/upgrade"
_FIELDS = {"old": dict, "new": dict, "reboots": bool, "known_errors": list, "has_begun": bool, "found": dict}
_OPTIONAL_FIELDS = {"prepared_by": str, "ran_slurmd": bool, "is_on_trial": bool}
_OF_A_SIDE, _OF_FOUND = {"driver", "toolkit", "kernel", "packages"}, {"settings", "mig", "units"}


def folder(side: str) -> str:
    return f"{_CACHE}/{side}"


def load() -> dict[str, Any] | None:
    """`found` is empty until the node is changed."""
    if not (state := state_file.load(PATH, 1, _FIELDS, _OPTIONAL_FIELDS)):
        return None
    sides = state["old"], state["new"]
    is_whole = all(side.keys() >= _OF_A_SIDE and isinstance(side["packages"], dict) for side in sides)
    if not is_whole or (state["found"] and not state["found"].keys() >= _OF_FOUND):
        raise state_file.damaged(PATH, 1)
    return state


def require() -> dict[str, Any]:
    if not (state := load()):
        raise GpufleetError("This node has no upgrade prepared, or another run has finished it. Run upgrade.yml again.")
    return state


def begun() -> dict[str, Any] | None:
    return state if (state := load()) and state["has_begun"] else None


def save(state: dict[str, Any]) -> None:
    files.make_directory(state_file.DIRECTORY)
    files.replace(PATH, state_file.dumps(1, state).encode())


def clear() -> None:
    files.remove(PATH)
    shutil.rmtree(_CACHE, ignore_errors=True)
