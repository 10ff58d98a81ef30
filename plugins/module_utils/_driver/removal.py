"""Removes the driver from an idle node, or from an image."""

from __future__ import annotations

from .._base.errors import GpufleetError
from .._base.run import Run
from .._drain.api import drain
from .._packages.package_tool import Change
from .._packages.packages import Packages
from .._system import hardware
from . import boot, dependents, package_rules


def remove_driver(run: Run, packages: Packages, version: str | None, *, is_drained: bool = False) -> bool:
    """Remove the driver's packages, which have that version, and its hold. Say whether they are gone."""
    if version:
        changes = _changes(run, packages, version, is_drained=is_drained)
        if changes is None:
            return False
        boot.take_down(run)
        packages.remove(changes)
        packages.reset_stream(package_rules.DRIVER_FAMILY)
    packages.hold(package_rules.DRIVER_FAMILY, None)
    if version and hardware.loaded_module() and run.act("unload the kernel module", interrupts=True):
        dependents.unload_driver()
    if hardware.loaded_module() and not (version and run.check_mode):
        run.pending.append("a reboot, because the driver's module is still loaded. Drain this node and reboot it.")
    return True


def _changes(run: Run, packages: Packages, version: str, *, is_drained: bool) -> list[Change] | None:
    """Work out what would go, or give None while the node has work."""
    platform = packages.platform
    if not platform.is_image and (obstacle := drain.obstacle(platform, every=False, is_drained_by_us=is_drained)):
        run.pending.append(f"removing driver {version}: {obstacle}.")
        return None
    changes = packages.removal(package_rules.of_version({**packages.installed, **packages.unfinished}, version))
    if others := [change.name for change in changes if not package_rules.is_of_family(change.name)]:
        raise GpufleetError(
            f"Removing the driver would also remove {', '.join(others)}. Remove those packages yourself first, or "
            "keep the driver."
        )
    return changes
