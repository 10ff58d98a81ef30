"""Taking the collection off a node, by its record."""

from __future__ import annotations

import os
import shutil
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from .._base import files, interrupted, node_lock, record, state_file
from .._base.entry_rules import Entry
from .._base.errors import GpufleetError
from .._base.run import Activation, Run
from .._drain.api import work
from .._driver.api import CHOICE_PATH, PERSISTENCE, package_rules, remove_driver
from .._engines.api import containerd, crio, rancher
from .._packages.package_session import session
from .._slurm.api import HOOKS, SPANK_PLUGIN, daemons
from .._slurm.api import entries as slurms_entries
from .._system import kernel, platform, systemd, units
from .._system.own_names import TOOL
from .._system.settings import SharedSettings
from .._system.situation import Situation
from .._upgrade.api import state as upgrade_state
from . import texts

# The site may have come to depend on these, and they were copied rather than made.
_KEPT = ("/etc/munge/", "/root/.ssh/")
_SLURMS_KEYS = ("/slurm.key", "/slurm.jwks")
_FOR_THE_DRIVER = ("/etc/modprobe.d/", "/etc/modules-load.d/", "/etc/dkms/", CHOICE_PATH)
_ENGINES = {"/etc/containerd/": [containerd.UNIT], "/etc/crio/": [crio.UNIT]}


class Survey(NamedTuple):
    has_record: bool
    driver_is_gone: bool = False


def survey(shared: SharedSettings, situation: Situation, *, is_drained: bool) -> Survey:
    """Rehearse the removal, and so raise what that would. Before the drain, running work is no obstacle yet."""
    try:
        return _survey(shared, situation, is_drained=is_drained)
    except GpufleetError as error:
        raise GpufleetError(f"{error}{'' if is_drained else ' This node was left as it is.'}") from error


def _survey(shared: SharedSettings, situation: Situation, *, is_drained: bool) -> Survey:
    if upgrade_state.begun():
        raise GpufleetError("An upgrade has begun here. First finish it with upgrade.yml, or call it off.")
    if not record.load()["entries"]:  # or a run was cut short after its last change
        return Survey(has_record=False, driver_is_gone=shared.remove_driver and not kernel.library_versions())
    if not is_drained:
        work.require_drainable(shared, situation)
        shared = replace(shared, allow_container_stop=True)
    remove(Run(check_mode=True), shared, situation, slurm_is_pending=False)
    return Survey(has_record=True)


def lock(run: Run, owner: node_lock.Owner) -> None:
    if not run.check_mode:
        node_lock.take(owner, "remove.yml")


def unlock(run: Run) -> None:
    if not run.check_mode:
        node_lock.release()


def remove(run: Run, shared: SharedSettings, situation: Situation, *, slurm_is_pending: bool) -> dict[str, bool]:
    """Undo the record's entries, and keep in it those that have to wait for a later run."""
    noted = record.load()["entries"]
    names = {entry["name"] for entry in noted}
    driver_is_ours = CHOICE_PATH in names
    driver_is_gone = shared.remove_driver and _remove_our_driver(run, shared, situation, is_ours=driver_is_ours)
    slurms = _slurms_files() | {name for name in names if name.endswith(_SLURMS_KEYS)}
    kept = {*slurms, daemons.munge_key_path(), *(name for name in names if name.startswith(_KEPT))}
    slurm_waits = slurm_is_pending and not names.isdisjoint({*HOOKS.values(), *slurms})
    waiting = {*HOOKS.values(), SPANK_PLUGIN, TOOL, *slurms} if slurm_waits else set()
    if driver_is_ours and not driver_is_gone:
        waiting |= {name for name in names if name.startswith(_FOR_THE_DRIVER)}
    for entry in noted:
        if entry["kind"] == "unit":
            _restore_unit(run, entry, driver_is_gone=driver_is_gone)
    left = _restore_settings(run, noted, Activation(allow_stop=shared.allow_container_stop))
    with_settings = {entry["name"] for entry in noted if entry["kind"] == "setting"}
    for entry in reversed(noted):
        path = entry["name"]
        if entry["kind"] != "file" or path in with_settings:
            continue
        if path in waiting or not (path in kept or texts.restore_file(run, entry)):
            left.append(entry)
    _tell_engines(run, {entry["name"] for entry in noted if entry not in left})
    if not run.check_mode:
        _forget(left, slurm_waits=slurm_waits)
    return {"driver_is_gone": driver_is_gone}


def _restore_settings(run: Run, noted: list[Entry], activation: Activation) -> list[Entry]:
    """Restore each file's settings, and give the entries of the files whose restart is left to a later run."""
    by_path: dict[str, list[Entry]] = {}
    for entry in noted:
        if entry["kind"] == "setting":
            by_path.setdefault(entry["name"], []).append(entry)
    created = {entry["name"] for entry in noted if entry["kind"] == "file" and "earlier" not in entry}
    left = []
    for path, entries in by_path.items():
        pending_before = len(run.pending)
        texts.restore_settings(run, path, entries, is_ours=path in created, activation=activation)
        if len(run.pending) > pending_before:
            left += [entry for entry in noted if entry["name"] == path]
    return left


def _remove_our_driver(run: Run, shared: SharedSettings, situation: Situation, *, is_ours: bool) -> bool:
    if not is_ours:
        run.warnings.append("The driver was there before gpufleet, and stays.")
        return False
    with session(run, platform.enter(shared, situation)) as packages:
        version = package_rules.packaged_version({**packages.installed, **packages.unfinished})
        return remove_driver(run, packages, version, is_drained=True)


def _slurms_files() -> set[str]:
    configs = {daemons.config_path(unit) for unit in (daemons.CONTROLLER, daemons.NODE)}
    return {entry["name"] for config in configs for entry in slurms_entries(config).values()}


def _restore_unit(run: Run, entry: Entry, *, driver_is_gone: bool) -> None:
    """Take down a unit of ours. Those of packages that stay keep running."""
    name = entry["name"]
    if name.startswith("gpufleet-") and os.path.lexists(f"/etc/systemd/system/{name}"):
        units.take_down(run, name)
    elif entry.get("earlier") == "enabled" and name == PERSISTENCE and not driver_is_gone:
        units.bring_up(run, name, start=True)


def _tell_engines(run: Run, paths: Collection[str]) -> None:
    """Restart the engines that lag behind their files, also where an earlier run restored those, or report them."""
    places = {**_ENGINES, **{f"/etc/rancher/{name}/": rancher.units_of(name) for name in rancher.installed()}}
    for folder, own_units in places.items():
        own = [path for path in paths if path.startswith(folder)]
        for unit in own_units:
            if not (own and unit.state().active):
                continue
            if unit is containerd.UNIT:
                containerd.restart_for(run, partial(_not_loaded, run, unit, own))
            elif _not_loaded(run, unit, own):
                run.pending.append(f"{unit.name} takes its earlier settings at its next restart.")


def _not_loaded(run: Run, unit: systemd.Unit, paths: Collection[str]) -> list[str]:
    is_coming = run.check_mode and any(path in run.written for path in paths)
    is_behind = is_coming or max(map(files.changed_at, paths)) > unit.state().started_at
    return ["its earlier settings"] if is_behind else []


def _forget(left: list[Entry], *, slurm_waits: bool) -> None:
    if not slurm_waits:
        for name in ("slurm.json", "slurm-earlier.json", "mig-changed"):
            files.remove(f"{state_file.DIRECTORY}/{name}")
        shutil.rmtree(os.path.dirname(SPANK_PLUGIN), ignore_errors=True)
    upgrade_state.clear()
    for name in interrupted.NAMES:
        interrupted.end(name)
    record.replace(left)
