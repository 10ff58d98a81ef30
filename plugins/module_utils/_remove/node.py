"""Taking the collection off a node, by its record."""

from __future__ import annotations

import os
import shutil
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from .._acceptance.api import state as acceptance_state
from .._base import files, interrupted, node_lock, record, state_file
from .._base.entry_rules import Entry
from .._base.errors import GpufleetError
from .._base.run import Activation, Run
from .._drain.api import drain
from .._driver.api import CHOICE_PATH, PERSISTENCE, package_rules, remove_driver
from .._engines.api import containerd, crio, rancher
from .._enroot.api import paths as enroots
from .._packages.package_session import session
from .._pyxis.api import PLUGIN as PYXIS
from .._pyxis.api import removal as pyxis
from .._slurm.api import HOOKS, SENT_HOOKS, SPANK_PLUGIN, daemons, why_hooks_stay
from .._slurm.api import entries as slurms_entries
from .._system import kernel, platform, systemd, units
from .._system.own_names import ACCEPTANCE_FOLDER, TOOL
from .._system.settings import SharedSettings
from .._system.situation import Situation
from .._upgrade.api import state as upgrade_state
from . import metrics, texts

# The site may have come to depend on these, and they were copied rather than made. The last keeps RDMA devices' names.
_KEPT = ("/etc/munge/", "/root/.ssh/", "/etc/udev/rules.d/60-rdma-persistent-naming.rules")
_SLURMS_KEYS = ("/slurm.key", "/slurm.jwks")
_SLURMDS_OPTIONS = ("/etc/default/slurmd", "/etc/sysconfig/slurmd")
_FOR_THE_DRIVER = ("/etc/modprobe.d/", "/etc/modules-load.d/", "/etc/dkms/", "/etc/nvidia-imex/", CHOICE_PATH)
_ENGINES = {"/etc/containerd/": [containerd.UNIT], "/etc/crio/": [crio.UNIT]}


class Survey(NamedTuple):
    has_record: bool
    driver_is_gone: bool = False
    needs_drain: bool = False
    free_at: int | None = 0  # as in the drain's Outlook


class SlurmsPart(NamedTuple):
    """What of ours the cluster still has, after this run's change to it."""

    files_stay: bool = False
    hooks_stay: bool = False


def survey(shared: SharedSettings, situation: Situation, *, is_drained: bool) -> Survey:
    """Rehearse the removal, and so raise what that would. Before the drain, running work is no obstacle yet."""
    try:
        return _survey(shared, situation, is_drained=is_drained)
    except GpufleetError as error:
        raise GpufleetError(f"{error}{'' if is_drained else ' This node was left as it is.'}") from error


def _survey(shared: SharedSettings, situation: Situation, *, is_drained: bool) -> Survey:
    if upgrade_state.is_under_way():
        raise GpufleetError(
            "An upgrade has begun here. First finish it with upgrade.yml, or call it off with gpu_upgrade_cancel."
        )
    if os.path.isdir(ACCEPTANCE_FOLDER):
        raise GpufleetError("The acceptance tests are running here. First let accept.yml finish them.")
    if not (noted := record.load()["entries"]):  # or a run was cut short after its last change
        return Survey(has_record=False, driver_is_gone=_driver_is_gone(shared))
    if is_drained:
        _rehearse(shared, situation)
        return Survey(has_record=True)
    takes_driver = shared.remove_driver and any(entry["name"] == CHOICE_PATH for entry in noted)
    if not (takes_driver or situation.manages_kubernetes or _meets_work(shared, situation)):
        return Survey(has_record=True)
    free_at = drain.outlook(shared, situation, every=False).free_at
    _rehearse(replace(shared, allow_container_stop=True), situation)
    return Survey(has_record=True, needs_drain=True, free_at=free_at)


def _rehearse(shared: SharedSettings, situation: Situation) -> Run:
    remove(run := Run(check_mode=True), shared, situation, SlurmsPart())
    return run


def _meets_work(shared: SharedSettings, situation: Situation) -> bool:
    """Say whether running work holds up a part: a restart that it would not outlive, or a runtime that it uses."""
    try:
        return bool(_rehearse(replace(shared, allow_container_stop=False), situation).digest.cures)
    except GpufleetError:  # any other cause stops the next rehearsal too
        return True


def _driver_is_gone(shared: SharedSettings) -> bool:
    return shared.remove_driver and not kernel.library_versions()


def lock(run: Run, owner: node_lock.Owner) -> None:
    if not run.check_mode:
        node_lock.take(owner, "remove.yml")


def unlock(run: Run) -> None:
    if not run.check_mode:
        node_lock.release()


def remove(
    run: Run, shared: SharedSettings, situation: Situation, slurm: SlurmsPart, metrics_file: str = ""
) -> dict[str, bool]:
    """Undo the record's entries, and keep in it those that have to wait for a later run."""
    if not (noted := record.load()["entries"]):
        metrics.remove(run, noted, metrics_file)
        if not run.check_mode:  # hooks that no record names are an image's, or the site's by now
            _forget([], slurm._replace(hooks_stay=True))
        return {"driver_is_gone": _driver_is_gone(shared)}
    names = {entry["name"] for entry in noted}
    driver_is_ours = CHOICE_PATH in names
    driver_is_gone = shared.remove_driver and _remove_our_driver(run, shared, situation, is_ours=driver_is_ours)
    slurm, kept, waiting = _sort_slurms(run, names, slurm)
    of_enroot = enroots.entries_among(noted)
    kept |= {entry["name"] for entry in of_enroot if enroots.is_sites_hook(entry)}
    if PYXIS in names:
        waiting |= _remove_pyxis(run, of_enroot, slurm)
        kept.add(PYXIS)
    if driver_is_ours and not driver_is_gone:
        waiting |= {name for name in names if name.startswith(_FOR_THE_DRIVER)}
    for entry in noted:
        if entry["kind"] == "unit":
            _restore_unit(run, entry, driver_is_gone=driver_is_gone)
    # After the timer that writes them, and before the options that say where they are.
    stale = metrics.remove(run, noted, metrics_file)
    left = _restore_settings(run, noted, Activation(allow_stop=shared.allow_container_stop))
    done = {*stale, *(entry["name"] for entry in noted if entry["kind"] == "setting")}
    for entry in reversed(noted):
        path = entry["name"]
        if entry["kind"] != "file" or path in done:
            continue
        if path in waiting or not (path in kept or texts.restore_file(run, entry)):
            left.append(entry)
    _tell_engines(run, {entry["name"] for entry in noted if entry not in left})
    if run.actions:
        run.digest.headlines.append("undo what the roles did here, holds and repositories included")
    if not run.check_mode:
        _forget(left, slurm)
    return {"driver_is_gone": driver_is_gone}


def _remove_pyxis(run: Run, of_enroot: list[Entry], slurm: SlurmsPart) -> set[str]:
    """Give the files that have to wait. Pyxis calls Enroot until a step ends, and has to find the same folders."""
    waiting = set(pyxis.remove(run, files_stay=slurm.files_stay))
    return waiting | {entry["name"] for entry in of_enroot} if PYXIS in waiting else waiting


def preview_drained(
    run: Run, shared: SharedSettings, situation: Situation, slurm: SlurmsPart, metrics_file: str = ""
) -> dict[str, bool]:
    """Preview a node that the real run drains first, so that the work which it waits for is no obstacle."""
    result = remove(run, replace(shared, allow_container_stop=True), situation, slurm, metrics_file)
    if not shared.allow_container_stop:  # the real run waits for that work, and interrupts none
        for lines in (run.actions, run.digest.interruptions):
            lines[:] = [line.replace(", interrupting work (", ", if its work has ended by then (") for line in lines]
    for line in [line for line in run.pending if line.startswith("removing driver ")]:
        run.pending.remove(line)
        run.act(f"remove {line.partition(':')[0].removeprefix('removing ')}, once the node is free", interrupts=True)
    return result


def _sort_slurms(run: Run, names: set[str], slurm: SlurmsPart) -> tuple[SlurmsPart, set[str], set[str]]:
    """Give what Slurm still needs on this very host, the files that stay for good, and those that wait for it."""
    hooks = {*HOOKS.values(), *(name for name in names if os.path.basename(name) in SENT_HOOKS.values())}
    slurms = (_slurms_files() | {name for name in names if name.endswith(_SLURMS_KEYS)}) - hooks
    kept = {*slurms, daemons.munge_key_path(), *(name for name in names if name.startswith(_KEPT))}
    options = names.intersection(_SLURMDS_OPTIONS)
    if options and daemons.runs_as_node() and daemons.has_config_server():  # without which it would not start again
        kept |= options
    if not (slurm.hooks_stay or names.isdisjoint(hooks)) and (cause := why_hooks_stay(is_preview=run.check_mode)):
        run.pending.append(f"removing the prolog, the epilog and the node tool, as {cause}, and run again.")
        slurm = SlurmsPart(files_stay=True, hooks_stay=True)
    waiting = {*slurms, *options} if slurm.files_stay else set()
    if slurm.hooks_stay and not names.isdisjoint({*hooks, *slurms}):
        waiting |= {*hooks, SPANK_PLUGIN, TOOL}
    return slurm, kept, waiting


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
        run.warnings.append(
            "The driver was there before gpufleet, and stays. gpufleet_remove_driver removes only a driver that the "
            "role installed."
        )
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
                run.pending.append(
                    f"restarting {unit.name}, which takes its earlier settings at its next restart. Restart it when "
                    "the node is free."
                )


def _not_loaded(run: Run, unit: systemd.Unit, paths: Collection[str]) -> list[str]:
    is_coming = run.check_mode and any(path in run.written for path in paths)
    is_behind = is_coming or max(map(files.changed_at, paths)) > unit.state().started_at
    return ["its earlier settings"] if is_behind else []


def _forget(left: list[Entry], slurm: SlurmsPart) -> None:
    if not slurm.files_stay:
        for name in ("slurm.json", "slurm-earlier.json", "slurm-retired.json", "mig-changed"):
            files.remove(f"{state_file.DIRECTORY}/{name}")
    if not slurm.hooks_stay:
        shutil.rmtree(os.path.dirname(SPANK_PLUGIN), ignore_errors=True)
    upgrade_state.forget()
    acceptance_state.forget()
    for name in interrupted.NAMES:
        interrupted.end(name)
    record.replace(left)
