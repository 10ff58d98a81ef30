"""The steps of lock.yml. Nodes are only asked, and the file is written on the controller."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from ...module_utils._base.errors import GpufleetError
from .._lock import finding
from .._step_action import Result, StepAction
from .._summary.account import Kind
from . import host

if TYPE_CHECKING:
    from .._lock.content import Lock

# What writes the file is imported late, since each host's task would compile it.

_VARIABLES_FILES = ("", ".yml", ".yaml", ".json")  # Ansible reads only the first of these that is there


def check(step: StepAction) -> Result:
    """Refuse a lock whose entries could not be kept, or that has no place."""
    _file_and_lock(step)
    return {"changed": False}


def ask(step: StepAction) -> Result:
    """Note the host's versions. Its task is in check mode, so that not even Python is installed."""
    notes = step.notes
    notes.present = None
    try:
        lacks_python = bool(host.probe_for_gpus(step)["actions"])
        if lacks_python or notes.is_taken:
            raise GpufleetError("it has no Python 3.9. Run site.yml to install one." if lacks_python else notes.skip)
        result = {"versions": {}} if notes.skip else step.call("_node.present.versions", keeps_record=False)
        if result.get("failed"):
            raise GpufleetError(result["msg"])
    except GpufleetError as error:
        return {"changed": False, "pending": [f"locking the node's versions, which cannot be read: {error}"]}
    notes.present = result["versions"]
    return {"changed": False, "versions": notes.present}


def write(step: StepAction) -> Result:
    from ...module_utils._editors import hostlist
    from .._lock import writing

    path, earlier = _file_and_lock(step)
    made = writing.make(step, earlier)
    if not any(entries.fleet or entries.groups or entries.hosts for entries in made.pins.values()):
        raise GpufleetError(
            f"No host that answered has a driver or a toolkit, so {path} was not written. Run site.yml first, or check "
            "--limit."
        )
    is_new = not os.path.exists(path)
    result = writing.save(step, path, made.pins, earlier)
    if result.get("failed"):
        return result
    step.tells_result = False  # the file is no host's
    for name, text in made.changes:
        step.tell(Kind.CHANGE, text, name)
    verb = ("Would write" if step.check_mode else "Wrote") if result["changed"] else "No change to"
    step.tell(Kind.OF_FLEET, f"{verb} {path}.")
    if is_new and not _is_found(step, path):
        step.tell(Kind.OF_FLEET, "Other runs find the lock in that file only if they set gpufleet_lock_file too.")
    fates = (made.kept, "keep their earlier versions"), (made.unknown, "get their groups' or the fleet's versions")
    for names, fate in fates:
        if names:
            listed = hostlist.fold(hostlist.in_order(names))
            step.tell(Kind.OF_FLEET, f"These hosts were not asked or did not answer, and in the lock {fate}: {listed}")
    return {**result, "path": path}


def _file_and_lock(step: StepAction) -> tuple[str, Lock | None]:
    """Give the file to write, and the lock that is in force until then."""
    from .._lock import reading

    named = finding.named_file(step)
    if named and not os.path.lexists(named):
        if hidden := _hidden_by(os.path.dirname(named)):
            raise GpufleetError(
                f"{named} was not written: once its folder exists, Ansible would no longer read {hidden}. Make the "
                "folder and move that file into it, or leave gpufleet_lock_file unset."
            )
        return named, reading.from_variable(step, None) if finding.VARIABLE in step.variables else None
    if lock := finding.in_force(step):
        if not os.path.isabs(lock.name):
            raise GpufleetError(
                "gpufleet_lock is set, and not by a file, so lock.yml has no file to update. Unset the variable, or "
                "name a file in gpufleet_lock_file."
            )
        return lock.name, reading.from_file(step, lock.name)
    if not (folders := finding.inventory_folders(step)):
        raise GpufleetError("The inventory is in no file or folder, so the lock has no place. Set gpufleet_lock_file.")
    usual, other = finding.usual_places(folders[0])
    return other if _hidden_by(os.path.dirname(usual)) else usual, None


def _hidden_by(folder: str) -> str:
    """Find the file of variables that a new folder would hide, as group_vars/all does group_vars/all.yml."""
    if os.path.isdir(folder) or os.path.basename(os.path.dirname(folder)) not in ("group_vars", "host_vars"):
        return ""
    return next(filter(os.path.isfile, (folder + suffix for suffix in _VARIABLES_FILES)), "")


def _is_found(step: StepAction, path: str) -> bool:
    places = map(finding.usual_places, finding.inventory_folders(step))
    return any(path == other or os.path.dirname(path) == os.path.dirname(usual) for usual, other in places)
