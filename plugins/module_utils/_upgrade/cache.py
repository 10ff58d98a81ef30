"""The packages of both sides, as files on the node."""

from __future__ import annotations

from collections.abc import Mapping

from .._base.errors import GpufleetError
from .._base.run import Run
from .._driver.api import DRIVER_FAMILY
from .._packages import package_files
from .._packages.packages import Packages
from . import state


def fill(packages: Packages, upgrade: state.Upgrade) -> None:
    for side in ("new", "old"):
        try:
            package_files.fetch(packages.tool, upgrade.side(side).packages, state.folder(side), packages.installed)
        except GpufleetError as error:
            raise GpufleetError(f"The {side} packages cannot be had, so no node was drained. {error}") from error


def refill(run: Run, packages: Packages, upgrade: state.Upgrade, goal: str) -> None:
    """Download again the files of a begun upgrade that have been cleaned away since."""
    for side in ("new", "old") if goal == "new" else ("old",):
        wanted = upgrade.side(side).packages
        if not package_files.lacking(packages.platform.system.uses_apt, state.folder(side), wanted):
            continue
        if (side == goal and is_installed(packages, wanted)) or not run.act(f"download the {side} packages again"):
            continue
        try:
            packages.refresh()
            packages.steer_to(DRIVER_FAMILY, upgrade.side(side).driver or "0", [])  # past the hold
            package_files.fetch(packages.tool, wanted, state.folder(side), packages.installed)
        except GpufleetError as error:
            if side == goal or not is_installed(packages, upgrade.side(goal).packages):
                remedy = f"Have a repository offer them{', or set gpu_upgrade_cancel' if side == 'new' else ''}"
                raise GpufleetError(
                    f"The {side} packages are gone from {state.folder(side)}, and cannot be had again, so the node was "
                    f"left as it is. {remedy}. {error}"
                ) from error
            run.warnings.append("The old packages cannot be had again, so this upgrade has no way back.")


def is_installed(packages: Packages, wanted: Mapping[str, str]) -> bool:
    return all(packages.installed.get(name) == version for name, version in wanted.items())
