"""Moving a drained node to the new packages, or back to the old."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

from .._acceptance.api import result_rules
from .._acceptance.api import state as acceptance_state
from .._base import commands, versions
from .._base.errors import GpufleetError, VerdictError
from .._base.run import Run
from .._doctor.api import diagnosis, report_rules, report_text
from .._drain.api import drain
from .._driver.api import (
    DRIVER_FAMILY,
    FABRIC_MANAGER,
    IMEX,
    PERSISTENCE,
    dependents,
    has_module,
    load_module,
    note_branch,
    package_rules,
    refresh_initramfs,
    require_module,
)
from .._gpu_config.api import NAMES, boot, devices, mig_rules
from .._health.api import readiness
from .._packages import apt, package_files
from .._packages.package_session import session
from .._system import boot_loader, facts, hardware, kernel, systemd
from .._system.own_names import DEVICES_UNIT
from .._system.platform import Platform
from .._toolkit.api import TOOLKIT_FAMILY, cdi, cdi_units, device_links
from . import cache, driver_dependents, rails, state, trial_boot

_HOLDERS = ("nvidia-dcgm-exporter.service", "nvidia-dcgm.service", IMEX, FABRIC_MANAGER, PERSISTENCE)
_AFTER_LOADING = (PERSISTENCE, DEVICES_UNIT, *reversed(_HOLDERS[:-1]), device_links.UNIT.name, cdi_units.WATCHER.name)


def install(run: Run, platform: Platform, side: str, *, holds: bool) -> dict[str, bool]:
    """Install one side's packages, and say whether a reboot is to follow."""
    upgrade = state.require()
    goal, other = (upgrade.new, upgrade.old) if side == "new" else (upgrade.old, upgrade.new)
    if side == "new":
        _require_idle(platform, every=upgrade.reboots)
        upgrade.found = upgrade.found or {**_as_found(), "rails": rails.up_now(platform.settings.rails)}
        state.save(upgrade)
    with session(run, platform) as packages:
        present = {**packages.installed, **packages.unfinished}
    brought = trial_boot.brought_kernel(upgrade)
    spared = brought if kernel.running() == upgrade.new.kernel else []  # until the old kernel runs again
    leaving = [name for name in other.packages if name in present and name not in (*goal.packages, *spared)]
    lock_timeout = platform.settings.package_lock_timeout
    if leaving or not cache.is_installed(packages, goal.packages):
        _require_idle(platform, every=False)
        if brought:  # which would be the default from the moment that it is there
            _hold_old_kernel(run, upgrade)
        run.act(f"install driver {goal.driver} and toolkit {goal.toolkit}")
        uses_apt = platform.system.uses_apt
        with apt.starting_nothing() if uses_apt else nullcontext():
            package_files.install(uses_apt, state.folder(side), goal.packages, leaving, lock_timeout)
    if brought and side == "new":
        package_files.mark_like(f"linux-image-{upgrade.old.kernel}", brought, lock_timeout)
    if goal.toolkit != other.toolkit:
        _move_toolkits_hold(run, platform, goal.toolkit)
    release = _kernel_to_run(platform, upgrade, side)
    if goal.driver:
        _finish_driver(run, platform, upgrade, side, holds=holds)
    if upgrade.reboots and (_needs_loading(goal.driver) or kernel.running() != release):
        _prepare_reboot(run, platform, upgrade, side)
        return {"reboot": True}
    if side == "old" and upgrade.is_on_trial:
        trial_boot.hold(run, release)
    return {"reboot": False}


def _needs_loading(version: str | None) -> bool:
    return bool(version) and hardware.loaded_version() != version


def _kernel_to_run(platform: Platform, upgrade: state.Upgrade, side: str) -> str:
    release = upgrade.side(side).kernel
    can_boot = side == "new" or trial_boot.is_possible(platform) or platform.settings.next_kernel == release
    return release if upgrade.reboots and can_boot else kernel.running()


def _hold_old_kernel(run: Run, upgrade: state.Upgrade) -> None:
    upgrade.is_on_trial = True
    state.save(upgrade)
    trial_boot.hold(run, upgrade.old.kernel)


def _move_toolkits_hold(run: Run, platform: Platform, version: str | None) -> None:
    with session(run, platform) as packages:
        if packages.holds(TOOLKIT_FAMILY):
            packages.hold(TOOLKIT_FAMILY, versions.find(version or ""))


def _prepare_reboot(run: Run, platform: Platform, upgrade: state.Upgrade, side: str) -> None:
    old, new = upgrade.old.kernel, upgrade.new.kernel
    version = upgrade.side(side).driver
    release = _kernel_to_run(platform, upgrade, side)
    if version and not has_module(release, version):
        raise GpufleetError(
            f"Kernel {release} has no module of driver {version}, so it was not booted. See `dkms status`."
        )
    _require_idle(platform, every=True)
    if old != new and trial_boot.is_possible(platform):
        _hold_old_kernel(run, upgrade)
        if side == "new":
            if trial_boot.brought_kernel(upgrade):
                _require_default(platform, new)
            trial_boot.boot_once(run, new)
    following, doubt = platform.next_boot()
    if following != release:
        cause = doubt or f"the next boot starts kernel {following}, and not {release}"
        raise GpufleetError(f"The node was not rebooted, since {cause}.")


def _require_default(platform: Platform, release: str) -> None:
    """Refuse a kernel that would be booted only this once, since the site's default has lost its modules."""
    default, doubt = platform.next_boot(heeds_hold=False)
    if default != release:
        cause = doubt or f"GRUB's default stays {default}, which has no modules of the new driver"
        raise GpufleetError(f"Kernel {release} was not booted, since {cause}. See /etc/default/grub.")


def _require_idle(platform: Platform, *, every: bool) -> None:
    """Refuse a node that has work, since someone who had drained it may have resumed it."""
    if left := drain.in_the_way(platform.settings, platform.situation, every=every):
        raise GpufleetError(
            f"The node has work again: {', '.join(left)}. Someone may have resumed it. Run upgrade.yml again."
        )


def _as_found() -> dict[str, Any]:
    """Read the settings, the MIG layout and the units that go with the module, whoever has set them."""
    gpus = devices.read() if facts.gpu_state()["state"] == "ready" else []
    layout = [mig_rules.entry_for(gpu) for gpu in gpus if gpu["mig"]]
    mig_rules.parse(layout)  # refuses instances that could not be made again
    values = [{"gpus": [gpu["uuid"]], **{name: gpu[name] for name in NAMES if name != "ecc"}} for gpu in gpus]
    running = [name for name in _HOLDERS if systemd.Unit(name).state().active]
    return {"settings": values, "mig": layout, "units": running, **driver_dependents.as_found()}


def _finish_driver(run: Run, platform: Platform, upgrade: state.Upgrade, side: str, *, holds: bool) -> None:
    """Hold the driver, and require its module for the kernel to run. For one that a reset may bring, only try."""
    version, release = str(upgrade.side(side).driver), _kernel_to_run(platform, upgrade, side)
    has_moved = upgrade.old.driver != upgrade.new.driver
    machine = platform.machine()
    other_kernel = next((name for name in machine.kernels if name != release), "")
    with session(run, platform) as packages:
        is_prebuilt = package_rules.is_prebuilt(packages.installed)
        machine = machine._replace(kernel=release, next_kernel="" if is_prebuilt else other_kernel)
        # The hold of signed modules has the kernel's metapackages too.
        if has_moved or (is_prebuilt and upgrade.old.kernel != upgrade.new.kernel):
            packages.hold(DRIVER_FAMILY, version if holds else None)
        note_branch(run, versions.parse(version)[0])
        packages.follow_stream(DRIVER_FAMILY, version.partition(".")[0])
        if is_prebuilt:
            _require_signed_module(release, version, upgrade.side(side).kernel)
        require_module(run, packages, machine, version, just_installed=False)
    driver_dependents.rebuild(run, upgrade, side, machine.kernels)
    refresh_initramfs(run, machine, [], is_image=False, is_own=True, installs=has_moved)


def _require_signed_module(release: str, version: str, own_kernel: str) -> None:
    if has_module(release, version):
        return
    if release == own_kernel:
        remedy = "Their package links them unless debconf's linux/nvidia/latelink is false, so check that setting"
    else:
        remedy = (
            f"Have the next boot start {own_kernel}, set gpufleet_next_kernel to that release, and run upgrade.yml "
            "with gpu_upgrade_cancel"
        )
    raise GpufleetError(f"Kernel {release} has none of Canonical's modules of driver {version}. {remedy}.")


def bring_up(run: Run, platform: Platform, side: str, timeout: int, ignore: Sequence[str]) -> dict[str, bool]:
    """Load one side's driver, restore what went with the module, and wait for the doctor to pass the node."""
    upgrade = state.require()
    version = upgrade.side(side).driver
    _require_kernel(_kernel_to_run(platform, upgrade, side))
    if _needs_loading(version):
        _reload(run, platform, upgrade.found.get("modules", ()))
    driver_dependents.put_back(run, upgrade, side)
    for unit in map(systemd.Unit, _AFTER_LOADING):
        now = unit.state()
        if not now.active and (now.enablement == "enabled" or unit.name in upgrade.found.get("units", ())):
            unit.control("start", 600)  # the doctor says what a failure means
    if upgrade.found:
        boot.apply(run, upgrade.found)
    cdi.refresh(run)
    request = diagnosis.sites_request(platform.settings, [*ignore, *upgrade.known_errors])
    verdict = readiness.wait(request, timeout, lambda _: None, catch_up=True)
    if errors := report_rules.errors(verdict):
        raise VerdictError("\n".join(report_text.explained(errors[0])), {"report": verdict})
    if version and verdict["versions"].get("driver") != version:
        raise GpufleetError(
            f"Driver {verdict['versions'].get('driver')} is loaded, and not {version}. See `modinfo nvidia` for the "
            "module that is on disk."
        )
    rails.require_back(upgrade.found.get("rails", ()), platform.settings.rails, timeout, ignore)
    if upgrade.is_on_trial and side == "old":
        if not _take_kernel_back(run, platform, upgrade):
            run.pending.append(
                f"booting kernel {upgrade.new.kernel}. The default is now {upgrade.old.kernel}. To try again, run "
                "upgrade.yml with gpu_upgrade_reboot. On a node with grubby, first make the new kernel the default."
            )
    elif upgrade.reboots and (upgrade.is_on_trial or boot_loader.held_kernel_file()):
        trial_boot.keep(run, kernel.running())
    return {"has_failed_acceptance": _has_failed_acceptance()}


def _has_failed_acceptance() -> bool:
    """Say whether only the upgrade's drain keeps a failed node out. It is then tested again, also unasked."""
    last = acceptance_state.load()
    return bool(
        last and last.ordered_by == "upgrade.yml" and any(one.status == result_rules.FAILED for one in last.outcomes)
    )


def _take_kernel_back(run: Run, platform: Platform, upgrade: state.Upgrade) -> bool:
    """Remove a kernel that the upgrade has brought, and say whether the site's default counts again."""
    if not (brought := trial_boot.brought_kernel(upgrade)) or kernel.running() != upgrade.old.kernel:
        return False
    installed, unfinished = apt.database()
    present = [name for name in brought if name in installed or name in unfinished]
    if present and run.act(f"remove kernel {upgrade.new.kernel}"):
        try:
            package_files.remove(True, present, platform.settings.package_lock_timeout)
        except GpufleetError as error:  # the node works, and the old kernel stays the default
            run.warnings.append(f"The new kernel could not be removed. Remove {' '.join(present)} yourself. {error}")
            return False
    if platform.next_boot(heeds_hold=False)[0] != upgrade.old.kernel:
        return False
    trial_boot.keep(run, upgrade.old.kernel)
    return True


def _require_kernel(release: str) -> None:
    if kernel.running() != release:
        raise GpufleetError(f"The node has come up with kernel {kernel.running()}, and not {release}. See its console.")


def _reload(run: Run, platform: Platform, noted: Sequence[str] = ()) -> None:
    """Leave out the `noted` modules, which come back also after a reboot or a run that was cut short."""
    for unit in (cdi_units.WATCHER, cdi_units.VENDOR):  # which tries nvidia-smi each second, and so holds the module
        if unit.state().activity in ("active", "activating"):
            unit.require("stop")
    _require_idle(platform, every=False)
    run.act("reload the kernel module", interrupts=True)
    for unit in map(systemd.Unit, (*_HOLDERS, DEVICES_UNIT)):
        if unit.state().active:
            unit.require("stop")
    companions = [name for name in dependents.HOLDING_MODULES if kernel.is_loaded(name) and name not in noted]
    if hardware.loaded_module():
        result = dependents.unload_driver()
        if not result.ok:
            raise GpufleetError(
                f"The driver's kernel module cannot be unloaded: {result.tail(2)}. Set gpu_upgrade_reboot to true."
            )
    load_module(run, platform.machine())
    for name in companions:
        commands.run(["modprobe", name], 180)
