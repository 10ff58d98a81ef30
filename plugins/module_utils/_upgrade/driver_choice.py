"""Choosing the driver that a node moves to, from the vendor that it has."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from .._base import versions
from .._base.errors import GpufleetError
from .._driver.api import DRIVER_FAMILY, choice_rules, offers_of_vendor, package_rules
from .._packages.package_tool import Offer
from .._packages.packages import Packages
from .._system import kernel
from . import successor_rules
from .signed import Archive, Move


def choose(packages: Packages, old: str | None, asked: str, release: str, *, reboots: bool) -> tuple[list[str], Move]:
    """List the versions that meet the request, and give the move to the last. `release` is the site's kernel."""
    if not old:
        if asked:
            raise GpufleetError(
                "This node's driver was not installed from packages, so upgrade.yml cannot move it. Upgrade it the "
                "way that it was installed, such as with a runfile or a container, and set gpu_upgrade_driver to keep "
                "for this node."
            )
        return [], Move(release, {}, [])
    installed, branch = packages.installed, successor_rules.branch_of(old, asked)
    is_prebuilt = package_rules.is_prebuilt(installed)
    offers = _vendors_offers(packages, old, branch)

    def successors(request: str) -> tuple[list[str], dict[str, str]]:
        return successor_rules.successors(installed, old, request, lambda name: [one.version for one in offers(name)])

    reach, requests = successors(asked)
    archive = Archive(packages, branch, release, reboots=reboots) if is_prebuilt and requests else None
    if archive:
        reach = archive.within_reach(reach, old)
        requests = successors(reach[-1])[1]
    if not requests:
        if is_prebuilt and release != kernel.running() and not kernel.nvidia_module(release):
            return reach, (archive or Archive(packages, branch, release, reboots=reboots)).to_kernel(old)
        return reach, Move(release, {}, [])
    machine = packages.platform.machine()
    module = kernel.nvidia_module(machine.kernel)
    choice_rules.check_fit(machine, versions.parse(reach[-1])[0], module.modules if module else None)
    signed = archive.to_driver(reach[-1]) if archive else Move(release, {}, [])
    packages.steer_to(DRIVER_FAMILY, reach[-1], offers(next(filter(package_rules.is_core, requests))))
    leaving = [name for name in package_rules.of_version(installed, old) if name not in requests]
    return reach, Move(signed.kernel, requests | signed.requests, leaving + signed.leaving)


def is_distributions(packages: Packages) -> bool:
    name = package_rules.module_package(packages.installed)
    return package_rules.is_prebuilt(packages.installed) or bool(name and packages.came_from_distribution(name))


def _vendors_offers(packages: Packages, old: str, branch: str) -> Callable[[str], list[Offer]]:
    """Give a function that lists a package's offers. No repository is asked until it is called."""
    anchor = str(package_rules.module_package(packages.installed))
    if package_rules.is_prebuilt(packages.installed):  # the old branch may have left the archive
        anchor = anchor.replace(f"-{old[:3]}", f"-{branch}")
    own_side = cache(lambda: is_distributions(packages))
    return cache(lambda name: offers_of_vendor(packages, packages.offers(name), anchor, from_distribution=own_side()))
