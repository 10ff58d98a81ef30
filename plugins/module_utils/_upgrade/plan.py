"""What an upgrade would do to this node, and fetching the packages for it and for the way back."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from .._base import files, node_lock, versions
from .._base.errors import GpufleetError
from .._base.run import Run
from .._doctor.api import catalogue, diagnosis, report_rules
from .._drain.api import drain
from .._driver.api import package_rules
from .._packages import kernel_package_rules
from .._packages.package_session import session
from .._packages.packages import Packages
from .._system import hardware, kernel
from .._system.platform import Platform
from .._toolkit.api import TOOLKIT_FAMILY, toml_config, toolkit_rules
from . import cache, driver_choice, driver_dependents, state, successor_rules, trial_boot, wording
from .settings import UpgradeSettings
from .state import Side, Upgrade

Origin = Mapping[str, str]  # under "driver" and "toolkit", the variable or the lock file that pins it
_DOWNLOAD = "download the new packages, and the old ones for the way back"


class Preview(NamedTuple):
    line: str
    is_due: bool = False
    has_begun: bool = False
    reboots: bool = False
    has_moved: bool = False
    calls_off: bool = False  # as asked, or since the node has what a changed pin asks for
    move: str = ""  # for the fleet's summary
    work: Sequence[str] = ()  # that is in the way
    old: Mapping[str, str | None] | None = None  # the versions of the driver, the toolkit and the kernel
    new: Mapping[str, str | None] | None = None
    branch: str = ""  # where the request leaves the driver's version open
    on_offer: Sequence[str] = ()  # the versions of that branch that the node could end up with, the oldest first
    lost_modules: Sequence[str] = ()  # that hold the driver, and cannot be loaded again


class _Plan(NamedTuple):
    upgrade: Upgrade
    is_due: bool = True
    on_offer: Sequence[str] = ()


def preview(
    platform: Platform, settings: UpgradeSettings, origin: Origin | None = None, *, replans: bool = False
) -> Preview:
    """Say what is due on this node, and change nothing. With `replans`, one that only waits follows the request."""
    begun = state.begun()
    if begun and not _may_replan(begun, settings, replans=replans):
        plan = _Plan(begun)
    elif settings.cancel:
        return Preview("Nothing to do.")
    else:
        with session(Run(check_mode=True), platform) as packages:
            plan = _plan(packages, settings, origin or {}, begun)
    upgrade = plan.upgrade
    calls_off = bool(begun) and (settings.cancel or not plan.is_due)
    found = Preview(
        "Nothing to do.",
        old=upgrade.old.versions(),
        new=upgrade.new.versions(),
        branch=plan.on_offer[0][:3] if plan.on_offer else "",
        on_offer=list(plan.on_offer),
    )
    if not (begun or plan.is_due):
        return found
    reboots = upgrade.reboots or (upgrade.has_begun and settings.reboot)
    found = found._replace(
        is_due=True, has_begun=bool(begun), reboots=reboots, has_moved=upgrade.has_moved, calls_off=calls_off
    )
    if calls_off and not upgrade.has_moved:
        line = "To be called off. Nothing has been changed, so the node is only resumed."
        return found._replace(line=line, move="call off the upgrade")
    work = drain.in_the_way(platform.settings, platform.situation, every=reboots)
    moves = wording.line(upgrade, cancels=calls_off)
    line = f"{moves}, with {'a' if reboots else 'no'} reboot. In the way: {', '.join(work) or 'nothing'}."
    fate = driver_dependents.preview(upgrade, "old" if calls_off else "new")
    sides = (upgrade.new, upgrade.old) if calls_off else (upgrade.old, upgrade.new)
    return found._replace(line=f"{line}{fate}", move=wording.headline(*sides), work=work, lost_modules=fate.lost)


def _may_replan(begun: Upgrade, settings: UpgradeSettings, *, replans: bool) -> bool:
    return replans and not (begun.has_moved or settings.cancel)


def fetch(
    run: Run,
    platform: Platform,
    owner: node_lock.Owner,
    settings: UpgradeSettings,
    origin: Origin | None = None,
    *,
    replans: bool = False,
) -> None:
    """Download the packages of both sides, and save the plan."""
    if begun := state.begun():
        if _may_replan(begun, settings, replans=replans) and _replan(run, platform, settings, origin or {}, begun):
            return
        with session(run, platform) as packages:
            cache.refill(run, packages, begun, "old" if settings.cancel else "new")
        return
    prepared = state.load()  # by an earlier run, which may have left the node for later
    if run.check_mode and not prepared:
        run.act(_DOWNLOAD)
        return
    with session(run, platform) as packages:
        upgrade, is_due, _unused = _plan(packages, settings, origin or {})
        if not is_due:
            raise GpufleetError("The repositories changed during the run. Run again.")
        if (sides := cache.to_fill(packages, upgrade, prepared)) and run.act(_DOWNLOAD):
            files.remove(state.PATH)  # which is for other files
            cache.fill(packages, upgrade, sides)
    if run.check_mode:
        return
    errors = report_rules.errors(diagnosis.diagnose(diagnosis.sites_request(platform.settings, ())._replace(gpus=0)))
    upgrade.known_errors = [one["id"] for one in errors if one["check"] not in catalogue.NEVER_EXCUSED]
    upgrade.prepared_by = owner.run
    state.save(upgrade)


def _replan(run: Run, platform: Platform, settings: UpgradeSettings, origin: Origin, begun: Upgrade) -> bool:
    """Give a waiting node the request's goal, and say whether that is another than it had."""
    with session(run, platform) as packages:
        upgrade, is_due, _unused = _plan(packages, settings, origin, begun)
        if is_due and (upgrade.old, upgrade.new) == (begun.old, begun.new):
            return False
        if is_due and run.act("download the packages that are asked for now, and the old ones for the way back"):
            cache.fill(packages, upgrade, cache.to_fill(packages, upgrade, begun))
            state.save(upgrade)
    return True


def _plan(packages: Packages, settings: UpgradeSettings, origin: Origin, begun: Upgrade | None = None) -> _Plan:
    """Work out the move. One that replaces `begun` keeps all else that is noted there."""
    successor_rules.check(settings.driver, settings.toolkit, origin)
    installed, running = packages.installed, packages.platform.machine().kernel
    old = Side(package_rules.packaged_version(installed), running, installed.get(toolkit_rules.PACKAGES[0]))
    new = replace(old)
    asked = versions.find(settings.driver) or settings.driver
    if settings.reboot:
        new.kernel = trial_boot.goal(packages.platform, running)
    if asked == "keep" or _has_by_other_means(installed, asked, is_pin="driver" in origin):
        asked, origin = old.driver or "", {part: name for part, name in origin.items() if part != "driver"}
    with _asked_by(origin, "driver", asked):
        reach, (new.kernel, requests, leaving) = driver_choice.choose(
            packages, old.driver, asked, new.kernel, reboots=settings.reboot
        )
    new.driver = reach[-1] if reach else None
    if settings.toolkit != "keep" and old.toolkit:
        with _asked_by(origin, "toolkit", settings.toolkit):
            new.toolkit = _choose_toolkit(packages, old.toolkit, settings.toolkit)
        packages.look_past_hold(TOOLKIT_FAMILY)
        requests |= {name: new.toolkit for name in toolkit_rules.PACKAGES if installed.get(name) != new.toolkit}
    on_offer = [] if "." in asked else reach
    is_stale = bool(old.driver and hardware.loaded_version() not in (None, old.driver))
    changes_module = is_stale or new.driver != old.driver or new.kernel != old.kernel
    reboots = settings.reboot and changes_module
    upgrade = replace(begun, old=old, new=new, reboots=reboots) if begun else Upgrade(old, new, reboots)
    if old == new and not is_stale:
        return _Plan(upgrade, is_due=False, on_offer=on_offer)
    changes = _changes(packages, requests, leaving, new.kernel) if requests else {}
    if package_rules.is_prebuilt(installed):
        _require_still_signed(changes, reboots=settings.reboot)
    elif new.kernel != old.kernel and not _can_have_module(new.kernel, is_same_driver=new.driver == old.driver):
        raise GpufleetError(
            f"The next boot starts {new.kernel}, which has no module of the driver and no headers to build one. "
            "Install that kernel's headers."
        )
    old.packages = {name: installed[name] for name in changes if name in installed}
    new.packages = {name: version for name, version in changes.items() if version}
    return _Plan(upgrade, on_offer=on_offer)


@contextmanager
def _asked_by(origin: Origin, part: str, asked: str) -> Iterator[None]:
    """Start a refusal with the pin that has led to it."""
    try:
        yield
    except GpufleetError as error:
        if part not in origin:
            raise
        raise GpufleetError(f"{origin[part]} asks for {part} {asked}. {error}") from error


def _has_by_other_means(installed: Mapping[str, str], asked: str, *, is_pin: bool) -> bool:
    """Say whether a driver that no package of ours could move is the one that is asked for."""
    if package_rules.packaged_version(installed):
        return False
    on_disk, brights = kernel.nvidia_module(kernel.running()), package_rules.bright_package(installed)
    found = on_disk.version if on_disk else hardware.loaded_version() or versions.find(installed.get(brights or "", ""))
    return bool(found) and (asked == found or (is_pin and asked == str(found)[:3]))


def _choose_toolkit(packages: Packages, old: str, asked: str) -> str:
    if asked != "latest" and toolkit_rules.kept_version({toolkit_rules.PACKAGES[0]: old}, asked):
        return old  # whether or not it is still on offer
    offered = {name: packages.offered_versions(name) for name in toolkit_rules.PACKAGES}
    chosen = toolkit_rules.choose_version(offered, asked)
    if asked == "latest" and versions.parse(chosen) < versions.parse(old):
        return old
    toolkit_rules.check_upgrade(toml_config.load(toolkit_rules.CONFIG_PATH), old, chosen)
    return chosen


def _can_have_module(release: str, *, is_same_driver: bool) -> bool:
    return kernel.has_headers(release) or bool(is_same_driver and kernel.nvidia_module(release))


def _changes(
    packages: Packages, requests: Mapping[str, str], leaving: list[str], release: str = ""
) -> dict[str, str | None]:
    """Give the new version of each package that would change, and None for one that would go.

    Of kernels, only the one that the node is to run, which is `release`, may come, and only if it is asked for.
    """
    coming = [f"{name}={version}" for name, version in requests.items()]
    changes = {**dict.fromkeys(leaving), **dict(packages.tool.simulate_exchange(coming, leaving))}
    for name, version in changes.items():
        is_asked = name in requests and kernel_package_rules.release_of(name, "", "") in (None, release)
        if (kernel_package_rules.is_kernel(name) and not is_asked) or not (version or package_rules.is_of_family(name)):
            raise GpufleetError(
                f"The upgrade would also {'bring' if version else 'remove'} {name}, which is not part of it. Make that "
                "change yourself first."
            )
        if ":" in name:
            raise GpufleetError(f"The upgrade cannot move {name}, which is of another architecture. Remove it first.")
    return changes


def _require_still_signed(changes: Mapping[str, str | None], *, reboots: bool) -> None:
    """Refuse DKMS, whose unsigned modules would be loaded. apt falls back on it where a metapackage has to go."""
    if names := [name for name, version in changes.items() if version and name.startswith("nvidia-dkms")]:
        remedy = "Ask for the newest driver" if reboots else "Set gpu_upgrade_reboot to true"
        raise GpufleetError(
            f"The upgrade would bring {names[0]} in place of Canonical's signed modules, since their metapackage has "
            f"moved on to another kernel. {remedy}, so that the kernel can follow."
        )
