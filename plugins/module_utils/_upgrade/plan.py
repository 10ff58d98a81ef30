"""What an upgrade would do to this node, and fetching the packages for it and for the way back."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from .._base import node_lock, versions
from .._base.errors import GpufleetError
from .._base.run import Run
from .._doctor.api import catalogue, diagnosis, report_rules
from .._drain.api import drain
from .._driver.api import DRIVER_FAMILY, choice_rules, offers_of_vendor, package_rules
from .._packages import kernel_package_rules
from .._packages.package_session import session
from .._packages.package_tool import Offer
from .._packages.packages import Packages
from .._system import hardware, kernel
from .._system.platform import Platform
from .._toolkit.api import toml_config, toolkit_rules
from . import cache, state, successor_rules, trial_boot
from .settings import UpgradeSettings
from .state import Side, Upgrade


class Preview(NamedTuple):
    line: str
    is_due: bool = False
    has_begun: bool = False
    reboots: bool = False


def preview(platform: Platform, settings: UpgradeSettings) -> Preview:
    """Say what is due on this node, and change nothing."""
    upgrade = state.begun()
    if not upgrade and not settings.cancel:
        with session(Run(check_mode=True), platform) as packages:
            upgrade = _plan(packages, settings)
    if not upgrade:
        return Preview("Nothing to do.")
    reboots = upgrade.reboots or (upgrade.has_begun and settings.reboot)
    if settings.cancel and not upgrade.has_moved:
        line = "To be called off. Nothing has been changed, so the node is only resumed."
    else:
        work = ", ".join(drain.in_the_way(platform.settings, platform.situation, every=reboots)) or "nothing"
        moves = _describe(upgrade, cancels=settings.cancel)
        line = f"{moves}, with {'a' if reboots else 'no'} reboot. In the way: {work}."
    return Preview(line, is_due=True, has_begun=upgrade.has_begun, reboots=reboots)


def _describe(upgrade: Upgrade, *, cancels: bool) -> str:
    start, goal = (upgrade.new, upgrade.old) if cancels else (upgrade.old, upgrade.new)
    before, after = start.versions(), goal.versions()
    moves = [f"{part} {before[part]} to {after[part]}" for part in before if before[part] != after[part]]
    moves += [f"remove {name}" for name in start.packages if name not in goal.packages]
    text = ", ".join(moves) or "load the installed driver"
    if cancels:
        return f"To be called off: {text}"
    return f"To be finished: {text}" if upgrade.has_begun else text


def fetch(run: Run, platform: Platform, owner: node_lock.Owner, settings: UpgradeSettings) -> None:
    """Download the packages of both sides, and save the plan."""
    if begun := state.begun():
        with session(run, platform) as packages:
            cache.refill(run, packages, begun, "old" if settings.cancel else "new")
        return
    if not run.act("download the new packages, and the old ones for the way back"):
        return
    state.clear()  # which another run may have prepared, for other files
    with session(run, platform) as packages:
        if not (upgrade := _plan(packages, settings)):
            raise GpufleetError("The repositories changed during the run. Run again.")
        cache.fill(packages, upgrade)
    errors = report_rules.errors(diagnosis.diagnose(diagnosis.Request()))
    upgrade.known_errors = [one["id"] for one in errors if one["check"] not in catalogue.NEVER_EXCUSED]
    upgrade.prepared_by = owner.run
    state.save(upgrade)


def _plan(packages: Packages, settings: UpgradeSettings) -> Upgrade | None:
    successor_rules.check(settings.driver, settings.toolkit)
    installed, running = packages.installed, packages.platform.machine().kernel
    old = Side(package_rules.packaged_version(installed), running, installed.get(toolkit_rules.PACKAGES[0]))
    new = replace(old)
    requests: dict[str, str] = {}
    leaving = []
    if settings.reboot:
        new.kernel = trial_boot.goal(packages.platform, running)
    if settings.driver != "keep":
        new.driver, requests = _choose_driver(packages, old.driver, settings.driver)
    if requests:
        leaving = [name for name in package_rules.of_version(installed, old.driver or "") if name not in requests]
    if settings.toolkit != "keep" and old.toolkit:
        new.toolkit = _choose_toolkit(packages, old.toolkit, settings.toolkit)
        requests |= {name: new.toolkit for name in toolkit_rules.PACKAGES if installed.get(name) != new.toolkit}
    is_stale = bool(old.driver and hardware.loaded_version() not in (None, old.driver))
    if old == new and not is_stale:
        return None
    changes = _changes(packages, requests, leaving) if requests else {}
    if new.kernel != old.kernel and not _can_have_module(new.kernel, is_same_driver=new.driver == old.driver):
        raise GpufleetError(f"The next boot starts {new.kernel}, which has no module and no headers. Install those.")
    old.packages = {name: installed[name] for name in changes if name in installed}
    new.packages = {name: version for name, version in changes.items() if version}
    changes_module = is_stale or new.driver != old.driver or new.kernel != old.kernel
    return Upgrade(old, new, reboots=settings.reboot and changes_module)


def _choose_toolkit(packages: Packages, old: str, asked: str) -> str:
    offered = {name: [offer.version for offer in packages.offers(name)] for name in toolkit_rules.PACKAGES}
    chosen = toolkit_rules.choose_version(offered, asked)
    toolkit_rules.check_upgrade(toml_config.load(toolkit_rules.CONFIG_PATH), old, chosen)
    return chosen


def _can_have_module(release: str, *, is_same_driver: bool) -> bool:
    return kernel.has_headers(release) or bool(is_same_driver and kernel.nvidia_module(release))


def _choose_driver(packages: Packages, old: str | None, asked: str) -> tuple[str, dict[str, str]]:
    if not old or any(name.startswith("linux-modules-nvidia-") for name in packages.installed):
        raise GpufleetError(
            "This node's driver is not one of DKMS packages, but a runfile's, a container's or prebuilt. Upgrade it by "
            "those means, and set gpu_upgrade_driver to keep here."
        )
    module_package = str(package_rules.module_package(packages.installed))
    is_distributions = packages.came_from_distribution(module_package)

    def offers(name: str) -> list[Offer]:
        return offers_of_vendor(packages, packages.offers(name), module_package, from_distribution=is_distributions)

    new, requests = successor_rules.successors(
        packages.installed, old, asked, lambda name: [offer.version for offer in offers(name)]
    )
    if requests:
        machine = packages.platform.machine()
        module = kernel.nvidia_module(machine.kernel)
        choice_rules.check_fit(machine, versions.parse(new)[0], module.modules if module else None)
        packages.steer_to(DRIVER_FAMILY, new, offers(next(filter(package_rules.is_core, requests))))
    return new, requests


def _changes(packages: Packages, requests: Mapping[str, str], leaving: list[str]) -> dict[str, str | None]:
    """Give the new version of each package that would change, and None for one that would go."""
    coming = [f"{name}={version}" for name, version in requests.items()]
    changes = {**dict.fromkeys(leaving), **dict(packages.tool.simulate_exchange(coming, leaving))}
    for name, version in changes.items():
        if kernel_package_rules.is_kernel(name) or not (version or package_rules.is_of_family(name)):
            raise GpufleetError(f"The upgrade would also {'bring' if version else 'remove'} {name}. Do that first.")
    return changes
