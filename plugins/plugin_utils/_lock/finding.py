"""Finds the lock that is in force, and the place of its file."""

from __future__ import annotations

import os
from functools import cache
from typing import TYPE_CHECKING

from ...module_utils._base.errors import GpufleetError

if TYPE_CHECKING:
    from .._step_action import StepAction
    from .content import Lock

VARIABLE = "gpufleet_lock"
_FILE = f"{VARIABLE}.yml"


@cache  # a step asks several times
def in_force(step: StepAction) -> Lock | None:
    """Give the lock, checked. The file is read here too: Ansible takes an empty one for no variables."""
    named = named_file(step)
    if named and not os.path.lexists(named):
        raise GpufleetError(f"{named}: no such file. Write it with lock.yml, or correct gpufleet_lock_file.")
    path = named or usual_file(step)
    if not path and VARIABLE not in step.variables:
        return None
    from . import reading  # late, since a fleet without a lock needs none of it

    filed = reading.from_file(step, path) if path else None
    return filed if named or VARIABLE not in step.variables else reading.from_variable(step, filed)


def named_file(step: StepAction) -> str:
    named = step.variable("gpufleet_lock_file") or ""
    if not isinstance(named, str):
        raise GpufleetError(f"gpufleet_lock_file is {named!r}. Give the path of a file on the Ansible controller.")
    return named and os.path.abspath(os.path.expanduser(named))


def usual_file(step: StepAction) -> str:
    """Find a lock file beside one of the inventories."""
    paths = (path for folder in inventory_folders(step) for path in usual_places(folder))
    return next(filter(os.path.lexists, paths), "")


def usual_places(folder: str) -> tuple[str, str]:
    """Give the file's place, and the one for an inventory whose group_vars/all.yml a folder `all` would hide."""
    return f"{folder}/group_vars/all/{_FILE}", f"{folder}/group_vars/{_FILE}"


def inventory_folders(step: StepAction) -> list[str]:
    sources = [os.path.abspath(one) for one in step.variables.get("ansible_inventory_sources") or ()]
    return [one if os.path.isdir(one) else os.path.dirname(one) for one in sources if os.path.exists(one)]
