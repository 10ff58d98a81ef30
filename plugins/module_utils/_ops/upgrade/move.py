"""Moving a drained node to the new packages, or back to the old."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

from ..._errors import GpufleetError, VerdictError
from ..._formats import versions
from ..._host import apt, commands, hardware, kernel, package_files, systemd
from ..._rules import mig as mig_rules
from ..._rules.doctor import node_text, report
from ..._rules.gpu_settings import NAMES
from .. import cdi, cdi_units, device_links, driver, driver_boot, driver_install, facts, platform, readiness, service
from ..dnf_packages import DnfPackages
from ..doctor import diagnosis
from ..driver_removal import HOLDING_MODULES
from ..gpu_config import boot, devices
from ..package_session import session
from ..run import Run
from . import state

_HOLDERS = (
    "nvidia-dcgm-exporter.service",
    "nvidia-dcgm.service",
    driver_boot.IMEX,
    driver_boot.FABRIC_MANAGER,
    driver_boot.PERSISTENCE,
)
_AFTER_LOADING = (
    driver_boot.PERSISTENCE,
    driver_boot.DEVICES_UNIT,
    *reversed(_HOLDERS[:-1]),
    device_links.UNIT.name,
    cdi_units.WATCHER.name,
)


def _state() -> dict[str, Any]:
    if not (found := state.load()):
        raise GpufleetError("This node has no upgrade prepared. Run upgrade.yml from its start.")
    return found


def begin(run: Run, options: Mapping[str, Any]) -> dict[str, Any]:
    """Before the drain, so that a run that dies is known to have left work."""
    had_begun = (found := _state())["has_begun"]
    state.save({**found, "has_begun": True, "reboots": options["reboot"]})
    return {"had_begun": had_begun}


def end(run: Run, options: Mapping[str, Any]) -> None:
    state.clear()


def install(run: Run, options: Mapping[str, Any]) -> dict[str, Any]:
    """Says whether a reboot is to follow."""
    found, side, here = _state(), options["side"], platform.enter(options["platform"])
    goal, other = found[side], found["old" if side == "new" else "new"]
    if side == "new":
        _require_idle(found["reboots"])
        state.save({**found, "found": found["found"] or _as_found()})
    with session(run, here) as packages:
        present = {**packages.installed, **packages.unfinished}
    leaving = [name for name in other["packages"] if name in present and name not in goal["packages"]]
    is_there = not leaving and all(packages.installed.get(name) == v for name, v in goal["packages"].items())
    if not is_there and run.act(f"install driver {goal['driver']} and toolkit {goal['toolkit']}"):
        with apt.starting_nothing() if here.system.uses_apt else nullcontext():
            package_files.install(here.system.uses_apt, state.folder(side), leaving, here.settings["lock_timeout"])
    if goal["driver"]:
        _settle(run, here, goal["driver"], options["hold"], has_moved=goal["driver"] != other["driver"])
    machine, loaded = here.machine(), (hardware.loaded_module() or {}).get("version")
    is_behind = bool(goal["driver"]) and loaded != goal["driver"]
    if not (found["reboots"] and (is_behind or (side == "new" and machine.kernel != goal["kernel"]))):
        return {"reboot": False}
    if machine.next_kernel and goal["driver"] and not driver_install.has_module(machine.next_kernel, goal["driver"]):
        raise GpufleetError(f"Kernel {machine.next_kernel} has no module of {goal['driver']}, so it was not booted.")
    _require_idle(every=True)
    return {"reboot": True}


def _require_idle(every: bool) -> None:
    """Someone who had drained the node may have resumed it since."""
    if left := service.work(every):
        raise GpufleetError(f"The node has work again: {', '.join(left)}.")


def _as_found() -> dict[str, Any]:
    """What goes with the module, whoever has set it."""
    gpus = devices.read() if facts.gpu_state()["state"] == "ready" else []
    layout = [mig_rules.entry_for(gpu) for gpu in gpus if gpu["mig"]]
    mig_rules.wanted(gpus, layout)  # refuses instances that could not be made again
    values = [{"gpus": [gpu["uuid"]], **{name: gpu[name] for name in NAMES if name != "ecc"}} for gpu in gpus]
    running = [name for name in _HOLDERS if systemd.Unit(name).state().active]
    return {"settings": values, "mig": layout, "units": running}


def _settle(run: Run, here: platform.Platform, version: str, holds: bool, has_moved: bool) -> None:
    machine = here.machine()
    with session(run, here) as packages:
        if has_moved:
            packages.hold(version if holds else None)
        driver.note_branch(run, versions.parse(version)[0])
        if isinstance(packages, DnfPackages):
            packages.follow_stream(version.partition(".")[0])
        driver_install.require_module(run, packages, machine, version, just_installed=False)
    driver_boot.refresh_initramfs(run, machine, [], is_image=False, is_own=True, installs=has_moved)


def bring_up(run: Run, options: Mapping[str, Any]) -> None:
    found = _state()
    version = found[options["side"]]["driver"]
    if version and (hardware.loaded_module() or {}).get("version") != version:
        _reload(run, platform.enter(options["platform"]))
    for unit in map(systemd.Unit, _AFTER_LOADING):
        if not (own := unit.state()).active and (
            own.enablement == "enabled" or unit.name in found["found"].get("units", ())
        ):
            unit.control("start", 600)  # the doctor says what a failure means
    if found["found"]:
        boot.apply(run, found["found"])
    cdi.refresh(run)
    request = diagnosis.Request(options["gpus"], [*options["ignore"], *found["known_errors"]])
    verdict = readiness.wait(request, options["timeout"], lambda _: None, catch_up=True)
    if errors := report.errors(verdict):
        raise VerdictError("\n".join(node_text.explained(errors[0])), {"report": verdict})
    if version and verdict["versions"].get("driver") != version:
        raise GpufleetError(f"Driver {verdict['versions'].get('driver')} is loaded, and not {version}.")


def _reload(run: Run, here: platform.Platform) -> None:
    for unit in (cdi_units.WATCHER, cdi_units.VENDOR):  # which tries nvidia-smi each second, and so holds the module
        if unit.state().activity in ("active", "activating"):
            unit.require("stop")
    _require_idle(every=False)
    run.act("reload the kernel module")
    for unit in map(systemd.Unit, (*_HOLDERS, driver_boot.DEVICES_UNIT)):
        if unit.state().active:
            unit.require("stop")
    companions = list(filter(kernel.is_loaded, HOLDING_MODULES))
    if hardware.loaded_module() and not (result := commands.run(["rmmod", *companions, "nvidia"], 180)).ok:
        raise GpufleetError(f"The module cannot be unloaded: {result.tail(2)}. Set gpu_upgrade_reboot to true.")
    driver_boot.load(run, here.machine())
    for name in companions:
        commands.run(["modprobe", name], 180)
