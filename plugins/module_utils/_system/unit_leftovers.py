"""The units that we wrote or enabled, and that are no longer asked for."""

from __future__ import annotations

import os
from collections.abc import Iterable

from .._base import leftovers
from .._base.run import Run
from . import systemd, units


def of_own(run: Run, names: Iterable[str]) -> None:
    """Deal with units whose files are ours. One that the site has edited or masked stays."""
    paths = {f"/etc/systemd/system/{name}": name for name in names}
    for path, name in paths.items():
        entry = leftovers.file_entry(run, path) if os.path.isfile(path) else None
        if entry and leftovers.is_left(entry) and leftovers.should_prune(run, name):
            units.take_down(run, name)
            leftovers.undo(run, entry)
            leftovers.forget(run, {"kind": "unit", "name": name})


def of_package(run: Run, name: str, obstacle: leftovers.Obstacle = lambda: None, *, came_enabled: bool = False) -> None:
    """Deal with a package's unit that we have enabled, or that `came_enabled` with a package that we installed."""
    entry = next((entry for entry in leftovers.noted(run, "unit") if entry["name"] == name), None)
    is_ours = entry.get("written") == "enabled" if entry else came_enabled
    if is_ours and systemd.Unit(name).state().enablement == "enabled" and leftovers.should_prune(run, name, obstacle):
        units.take_down(run, name)
