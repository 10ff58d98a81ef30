"""Makes one change through cmsh: whole, or not at all."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from .._base import files, state_file
from .._base.errors import GpufleetError
from .._base.run import Run
from .cmsh import Cmsh

_DIRECTORY = f"{state_file.DIRECTORY}/bright"


class Change(NamedTuple):
    description: str
    lines: Sequence[str]  # without the commit
    texts: Mapping[str, tuple[str, str]] = {}  # long values by property, before and after. They go through files


def converge(run: Run, cmsh: Cmsh, plan: Callable[[], Change | None]) -> None:
    """Commit the change that `plan` finds in Bright, and ask it again to see that the change took."""
    if not (change := plan()):
        return
    lines = [*change.lines, *(f"set {name} {_DIRECTORY}/{name}" for name in change.texts)]
    run.diffs += [(name, f"{before}\n", f"{after}\n") for name, (before, after) in change.texts.items()]
    if act(run, change.description, [*lines, "commit"]):
        _rehearse(cmsh, lines, change.texts)
        cmsh.run([*lines, "commit"])
        if left := plan():
            raise GpufleetError(
                "Bright accepted a change, but does not show it. Try these lines in cmsh: "
                f"{'; '.join(left.lines)[:600]}"
            )


def act(run: Run, description: str, lines: Sequence[str], *, interrupts: bool = False) -> bool:
    return run.act(f"{description}: cmsh -c {shlex.quote('; '.join(lines))}", interrupts=interrupts)


def say_pending(run: Run, line: str) -> None:
    """Note what is pending once, although a plan is made twice."""
    if line not in run.pending:
        run.pending.append(line)


def _rehearse(cmsh: Cmsh, lines: Sequence[str], texts: Mapping[str, tuple[str, str]]) -> None:
    """Try the lines with no commit, since one that follows a rejected `set` may still run."""
    files.make_directory(_DIRECTORY)
    for name, (_unused, after) in texts.items():
        files.replace(f"{_DIRECTORY}/{name}", f"{after}\n".encode())
    shown = cmsh.run([*lines, *(f"get {name}" for name in texts)], is_rehearsal=True)
    for name, (_unused, after) in texts.items():
        if "".join(after.split()) not in "".join(shown.split()):
            raise GpufleetError(
                f"This cmsh does not read {name} from a file, so nothing was committed. Run `set {name}` there, and "
                f"paste {_DIRECTORY}/{name} into the editor."
            )
