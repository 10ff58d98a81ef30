"""Taking the collection off a node, by its record."""

from __future__ import annotations

import os
import shutil
from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

from .._base import files, interrupted, node_lock, record, state_file
from .._base.errors import GpufleetError
from .._base.run import Activation, Run
from .._drain.api import work
from .._driver.api import driver_boot, driver_removal, package_rules
from .._driver.api import role as driver
from .._engines.api import containerd, crio, rancher
from .._packages.package_session import session
from .._slurm.api import HOOKS, SPANK_PLUGIN, daemons
from .._slurm.api import entries as slurms_entries
from .._system import kernel, platform, systemd, units
from .._system.own_names import TOOL
from .._upgrade.api import state as upgrade_state
from . import texts

# The site may have come to depend on these, and they were copied rather than made.
_KEPT = ("/etc/munge/", "/root/.ssh/")
_SLURMS_KEYS = ("/slurm.key", "/slurm.jwks")
_FOR_THE_DRIVER = ("/etc/modprobe.d/", "/etc/modules-load.d/", "/etc/dkms/", driver.CHOICE_PATH)
_ENGINES = {"/etc/containerd/": [containerd.UNIT], "/etc/crio/": [crio.UNIT]}


def survey(run: Run, options: Mapping[str, Any]) -> dict[str, Any]:
    """Rehearses the removal, and so raises what that would. Before the drain, running work is no obstacle yet."""
    try:
        return _survey(options)
    except GpufleetError as error:
        raise GpufleetError(f"{error}{'' if options['is_drained'] else ' This node was left as it is.'}") from error


def _survey(options: Mapping[str, Any]) -> dict[str, Any]:
    if upgrade_state.begun():
        raise GpufleetError("An upgrade has begun here. First finish it with upgrade.yml, or call it off.")
    if not record.load()["entries"]:  # or a run was cut short after its last change
        return {"has_record": False, "driver_is_gone": options["driver"] and not kernel.library_versions()}
    settings = dict(options["platform"])
    if not options["is_drained"]:
        work.require_drainable(settings["drained_by_site"], settings["in_kubernetes"])
        settings["allow_container_stop"] = True
    remove(Run(check_mode=True), {**options, "platform": settings, "slurm_is_pending": False})
    return {"has_record": True}


def lock(run: Run, options: Mapping[str, Any]) -> None:
    if not run.check_mode:
        node_lock.take(options["owner"], "remove.yml")


def unlock(run: Run, options: Mapping[str, Any]) -> None:
    if not run.check_mode:
        node_lock.release()


def remove(run: Run, options: Mapping[str, Any]) -> dict[str, Any]:
    noted = record.load()["entries"]
    is_ours = any(one["name"] == driver.CHOICE_PATH for one in noted)
    driver_is_gone = options["driver"] and _remove_driver(run, options, is_ours)
    slurms = _slurms_files() | {one["name"] for one in noted if one["name"].endswith(_SLURMS_KEYS)}
    left, munge_key = [], daemons.munge_key_path()
    has_hooks = options["slurm_is_pending"] and any(one["name"] in {*HOOKS.values(), *slurms} for one in noted)
    waiting = {*HOOKS.values(), SPANK_PLUGIN, TOOL, *slurms} if has_hooks else set()
    for entry in (one for one in noted if one["kind"] == "unit"):
        _unit(run, entry, driver_is_gone)
    settings: dict[str, list[texts.Entry]] = {}
    for entry in (one for one in noted if one["kind"] == "setting"):
        settings.setdefault(entry["name"], []).append(entry)
    created = {one["name"] for one in noted if one["kind"] == "file" and "earlier" not in one}
    for path, own in settings.items():
        pending = len(run.pending)
        texts.restore_settings(run, path, own, path in created, Activation(options["platform"]["allow_container_stop"]))
        if run.pending[pending:]:  # so that a later run does the restart
            left += [one for one in noted if one["name"] == path]
    for entry in (one for one in reversed(noted) if one["kind"] == "file" and one["name"] not in settings):
        path = entry["name"]
        waits = path in waiting or (path.startswith(_FOR_THE_DRIVER) and is_ours and not driver_is_gone)
        is_handled = path in slurms or path.startswith(_KEPT) or path == munge_key
        if waits or not (is_handled or texts.restore_file(run, entry)):
            left.append(entry)
    _tell_engines(run, {one["name"] for one in noted if one not in left})
    if not run.check_mode:
        _forget(left, has_hooks)
    return {"driver_is_gone": driver_is_gone}


def _remove_driver(run: Run, options: Mapping[str, Any], is_ours: bool) -> bool:
    if not is_ours:
        run.warnings.append("The driver was there before gpufleet, and stays.")
        return False
    with session(run, platform.enter(options["platform"])) as packages:
        version = package_rules.packaged_version({**packages.installed, **packages.unfinished})
        return driver_removal.remove(run, packages, version, is_drained=True)


def _slurms_files() -> set[str]:
    configs = {daemons.config_path(unit) for unit in (daemons.CONTROLLER, daemons.NODE)}
    return {entry["name"] for config in configs for entry in slurms_entries(config).values()}


def _unit(run: Run, entry: texts.Entry, driver_is_gone: bool) -> None:
    """Those of packages that stay keep running."""
    if (name := entry["name"]).startswith("gpufleet-") and os.path.lexists(f"/etc/systemd/system/{name}"):
        units.take_down(run, name)
    elif entry.get("earlier") == "enabled" and name == driver_boot.PERSISTENCE and not driver_is_gone:
        units.bring_up(run, name, start=True)


def _tell_engines(run: Run, paths: Collection[str]) -> None:
    """Also for files that a run which was cut short has restored."""
    places = {**_ENGINES, **{f"/etc/rancher/{name}/": rancher.units_of(name) for name in rancher.installed()}}
    for folder, own_units in places.items():
        own = [path for path in paths if path.startswith(folder)]
        for unit in (unit for unit in own_units if own and unit.state().active):
            if unit is containerd.UNIT:
                containerd.restart_for(run, partial(_behind, run, unit, own))
            elif _behind(run, unit, own):
                run.pending.append(f"{unit.name} takes its earlier settings at its next restart.")


def _behind(run: Run, unit: systemd.Unit, paths: Collection[str]) -> list[str]:
    is_coming = run.check_mode and any(path in run.written for path in paths)
    return ["its earlier settings"] * (is_coming or max(map(files.changed_at, paths)) > unit.state().started_at)


def _forget(left: list[Any], slurm_is_pending: bool) -> None:
    if not slurm_is_pending:
        for name in ("slurm.json", "slurm-earlier.json", "mig-changed"):
            files.remove(f"{state_file.DIRECTORY}/{name}")
        shutil.rmtree(os.path.dirname(SPANK_PLUGIN), ignore_errors=True)
    upgrade_state.clear()
    for name in interrupted.NAMES:
        interrupted.end(name)
    record.replace(left)
