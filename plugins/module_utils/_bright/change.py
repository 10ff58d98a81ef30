"""Making one change through cmsh: whole, or not at all."""

from __future__ import annotations

import shlex
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from .._base import files, state_file
from .._base.errors import GpufleetError
from .._base.run import Run
from .cmsh import Cmsh

_DIRECTORY = f"{state_file.DIRECTORY}/bright"
_STATE, _FIELDS = (
    f"{state_file.DIRECTORY}/bright.json",
    {"ramdisks": dict, "assigned": dict, "slurm_awaits_restart": bool},
)

_LATER_FIELDS = {"cloned_from": dict, "own_gpus": list, "predates_own_gpus": bool}


class Change(NamedTuple):
    description: str
    lines: Sequence[str]  # without the commit
    texts: Mapping[str, tuple[str, str]] = {}  # long values by property, before and after. They go through files


def converge(run: Run, cmsh: Cmsh, plan: Callable[[], Change | None]) -> bool:
    """`plan` reads Bright, and is asked again afterwards. Says whether there was work."""
    if not (change := plan()):
        return False
    lines = [*change.lines, *(f"set {name} {_DIRECTORY}/{name}" for name in change.texts)]
    run.diffs += [(name, f"{before}\n", f"{after}\n") for name, (before, after) in change.texts.items()]
    if act(run, change.description, [*lines, "commit"]):
        _rehearse(cmsh, lines, change.texts)
        cmsh.run([*lines, "commit"])
        if left := plan():
            raise GpufleetError(f"Bright took the commit, and still differs. Left to do: {'; '.join(left.lines)[:600]}")
    return True


def act(run: Run, description: str, lines: Sequence[str]) -> bool:
    return run.act(f"{description}: cmsh -c {shlex.quote('; '.join(lines))}")


def _rehearse(cmsh: Cmsh, lines: Sequence[str], texts: Mapping[str, tuple[str, str]]) -> None:
    """With no commit, since one that follows a rejected `set` may still run."""
    files.make_directory(_DIRECTORY)
    for name, (_, after) in texts.items():
        files.replace(f"{_DIRECTORY}/{name}", f"{after}\n".encode())
    shown = cmsh.run([*lines, *(f"get {name}" for name in texts)], is_rehearsal=True)
    for name, (_, after) in texts.items():
        if "".join(after.split()) not in "".join(shown.split()):
            raise GpufleetError(
                f"This cmsh does not read {name} from a file, so nothing was committed. Run `set {name}` there, and "
                f"paste {_DIRECTORY}/{name} into the editor."
            )


def load_state() -> dict[str, Any]:
    empty = {name: kind() for name, kind in {**_FIELDS, **_LATER_FIELDS}.items()}
    stored = state_file.load(_STATE, 1, _FIELDS, _LATER_FIELDS)
    return {**empty, "predates_own_gpus": bool(stored), **(stored or {})}


def note(**values: object) -> None:
    files.make_directory(state_file.DIRECTORY)
    files.replace(_STATE, state_file.dumps(1, {**load_state(), **values}).encode())


def note_new_image(run: Run, nodes: Sequence[str]) -> None:
    """Before the commit. No update goes to these until they have booted."""
    if nodes and not run.check_mode:
        note(assigned={**load_state()["assigned"], **dict.fromkeys(nodes, int(time.time()))})
