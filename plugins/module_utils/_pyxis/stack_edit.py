"""Changes Pyxis's lines, and has a configless controller send the file on. Other hosts read it anew for each step."""

from __future__ import annotations

import os
import uuid
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial

from .._base import commands, files, record
from .._base.config_file import editing, remove_text
from .._base.errors import GpufleetError
from .._base.run import Run
from .._slurm.api import (
    Activation,
    Document,
    Draft,
    Findings,
    controller,
    copies,
    daemons,
    edited_files,
    planning,
    release_rules,
    state,
    value_rules,
)
from . import stack, stack_text
from .stack import Stack
from .stack_text import Line

_OUR_CHANGE = "pyxis-"  # begins the id of a change in the controller's state
_FOLLOWING_SECONDS = 70  # NFS may show an old file for a minute


def is_controllers(found: Stack) -> bool:
    """Say whether only the controller can change the file: it sends it, or shares it read-only."""
    if found.is_sent:
        return True
    folder = os.path.dirname(os.path.realpath(found.path))
    return os.path.isdir(folder) and not os.access(folder, os.W_OK) and not daemons.is_running(daemons.CONTROLLER)


def comes(found: Stack, is_there: Callable[[Stack], bool]) -> bool:
    """Wait for the controller's change to arrive."""
    return commands.wait_until(lambda: is_there(stack.find(found.config)), _FOLLOWING_SECONDS, 1)


def is_unfinished() -> bool:
    """Say whether a run was cut short between the edit and the controller's reading it."""
    return daemons.is_running(daemons.CONTROLLER) and state.load().change.startswith(_OUR_CHANGE)


def load_ours(run: Run, found: Stack, arguments: Sequence[str], replaced: Sequence[Line]) -> None:
    """Add our line before the site's are set aside, so that no step starts without any."""
    with ExitStack() as afterwards:
        if not is_controllers(found):
            path = found.ours[0].file if found.ours else found.path
            change = partial(stack_text.with_ours, arguments=arguments)
            _edit(run, found, path, change, afterwards, has_more=any(line.file == found.path for line in replaced))
        _edit_sites(run, found, replaced, stack_text.set_aside)


def unload_ours(run: Run, found: Stack, returned: Sequence[Line]) -> None:
    with ExitStack() as afterwards:
        if not is_controllers(found):
            has_more = any(line.file == found.path for line in returned)
            for path in dict.fromkeys([found.path, *(line.file for line in found.ours)]):
                _edit(run, found, path, stack_text.without_ours, afterwards, has_more=has_more and path == found.path)
        _edit_sites(run, found, returned, stack_text.given_back)
        if _is_empty_and_ours(run, found.path):
            remove_text(run, found.path)


def _edit(
    run: Run, found: Stack, path: str, change: Callable[[str], str], afterwards: ExitStack, *, has_more: bool
) -> None:
    with edited_files.opened(run) as group:
        before = group.read(path) or ""
        text = change(before)
        if not _is_sent_on(found, path):
            group.save({path: text})
            return
    if text != before or has_more or is_unfinished():
        _commit(run, found, text, afterwards)


def _edit_sites(run: Run, found: Stack, lines: Sequence[Line], change: Callable[[str, list[str]], str]) -> None:
    """This stays out of the record, whose undo would bring back a required line without asking whether it loads."""
    for path in dict.fromkeys(line.file for line in lines):
        if not (is_controllers(found) and path.startswith(f"{os.path.dirname(found.path)}/")):
            with editing(run, path, strict=False) as file:
                file.save(change(file.text, [line.target for line in lines if line.file == path]))


def _is_sent_on(found: Stack, path: str) -> bool:
    if path != copies.path_of("plugstack.conf", found.config) or not daemons.is_running(daemons.CONTROLLER):
        return False
    return value_rules.has(Document(found.config, copies.read).get("SlurmctldParameters"), "enable_configless")


def _commit(run: Run, found: Stack, text: str, afterwards: ExitStack) -> None:
    """Write the file as slurm_gpu would, which refuses where a reconfiguration would end a job or lose a value."""
    if (change := state.load().change) and not change.startswith(_OUR_CHANGE):
        raise GpufleetError(
            f"A change of Slurm's files is unfinished, so {found.path} was not edited. Run site.yml first, to finish "
            "that change."
        )
    with edited_files.opened(Run(check_mode=True)) as group:
        version = release_rules.release(daemons.version())
        draft = Draft(group.read, found.config, version, state.running(found.config), allows_unsafe=False)
        draft.other_texts[found.path] = text
        plan = planning.of_edit(run, draft, [], [], Activation.RECONFIGURE)
    plan.change = change or f"{_OUR_CHANGE}{uuid.uuid4().hex}"
    controller.commit(run, plan, [Findings(shared=[], slurmd=None, runs_slurmctld=True)])

    def reconfigure(error: object, *details: object) -> None:
        if error:
            return
        if rejection := controller.apply(run, plan).get("rejection"):
            raise GpufleetError(f"{found.path} is edited, and the nodes do not have it yet. Run again. {rejection}")
        if not run.check_mode:
            controller.verify(run, plan, set())

    afterwards.push(reconfigure)


def _is_empty_and_ours(run: Run, path: str) -> bool:
    if os.path.islink(path) or run.written.get(path, files.read(path)) != b"":
        return False
    return any(entry["name"] == path and "earlier" not in entry for entry in record.load()["entries"])
