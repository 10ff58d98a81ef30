"""nvidia_driver_package_state: absent."""

from __future__ import annotations

from .._base import commands
from .._base.errors import GpufleetError
from .._base.run import Run
from .._packages.dnf_packages import DnfPackages
from .._packages.package_tool import Change
from .._packages.packages import Packages
from .._system import hardware, kernel
from . import driver_boot, package_rules

HOLDING_MODULES = ("nvidia_peermem", "nvidia_drm", "nvidia_modeset", "nvidia_uvm")  # those that hold the main one


def remove(run: Run, packages: Packages, version: str | None, is_drained: bool = False) -> bool:
    """`version` is that of the installed packages. Says whether they are gone."""
    if version:
        if (changes := _changes(run, packages, version, is_drained)) is None:
            return False
        driver_boot.take_down(run)
        packages.remove(changes)
        if isinstance(packages, DnfPackages):
            packages.reset_stream()
    packages.hold(None)
    if version and hardware.loaded_module() and run.act("unload the kernel module"):
        commands.run(["rmmod", *filter(kernel.is_loaded, HOLDING_MODULES), "nvidia"], timeout=180)
    if hardware.loaded_module() and not (version and run.check_mode):
        run.pending.append("a reboot, because the driver's module is still loaded")
    return True


def _changes(run: Run, packages: Packages, version: str, is_drained: bool) -> list[Change] | None:
    """None while the node has work."""
    from .._drain.api import drain  # late, since a node compiles what it imports

    here = packages.platform
    if not here.is_image and (obstacle := drain.obstacle(here, False, is_drained)):
        run.pending.append(f"removing driver {version}: {obstacle}.")
        return None
    changes = packages.removal(package_rules.of_version({**packages.installed, **packages.unfinished}, version))
    if others := [change.name for change in changes if not package_rules.is_of_family(change.name)]:
        raise GpufleetError(f"Removing the driver would also remove {', '.join(others)}. Remove those first.")
    return changes
