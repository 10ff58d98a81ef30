"""The packages of both sides, as files on the node."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from .._base.errors import GpufleetError
from .._base.run import Run
from .._driver.api import DRIVER_FAMILY
from .._packages import package_files, repack
from .._packages.packages import Packages
from .._toolkit.api import TOOLKIT_FAMILY
from . import driver_choice, state


def to_fill(packages: Packages, upgrade: state.Upgrade, earlier: state.Upgrade | None) -> list[str]:
    """List the sides for which an earlier plan has not left the same packages, as sound files."""

    def is_there(side: str) -> bool:
        wanted = upgrade.side(side).packages
        if not earlier or earlier.side(side).packages != wanted:
            return False
        return not package_files.lacking(packages.platform.system.uses_apt, state.folder(side), wanted)

    return [side for side in ("new", "old") if not is_there(side)]


def fill(packages: Packages, upgrade: state.Upgrade, sides: Sequence[str]) -> None:
    for side in sides:
        try:
            _fetch(packages, upgrade, side)
        except GpufleetError as error:
            raise GpufleetError(f"The {side} packages cannot be downloaded, so no node was drained. {error}") from error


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
            packages.look_past_hold(TOOLKIT_FAMILY)
            _fetch(packages, upgrade, side)
        except GpufleetError as error:
            if side == goal or not is_installed(packages, upgrade.side(goal).packages):
                remedy = f"Have a repository offer them{', or set gpu_upgrade_cancel' if side == 'new' else ''}"
                raise GpufleetError(
                    f"The {side} packages are gone from {state.folder(side)}, and cannot be downloaded again, so the "
                    f"node was left as it is. {remedy}. {error}"
                ) from error
            run.warnings.append("The old packages cannot be downloaded again, so this upgrade has no way back.")


def _fetch(packages: Packages, upgrade: state.Upgrade, side: str) -> None:
    """Download one side. A distribution's archive drops what it supersedes, so that is packed from the node's files."""
    wanted = upgrade.side(side).packages
    kept = [name for name, version in wanted.items() if packages.installed.get(name) == version]
    gone = []
    if kept and driver_choice.is_distributions(packages):
        gone = [name for name in kept if wanted[name] not in packages.offered_versions(name)]
    offered = {name: version for name, version in wanted.items() if name not in gone}
    package_files.fetch(packages.tool, offered, state.folder(side), packages.installed)
    for name in gone:
        repack.make(name, state.folder(side))
    if gone and (unsound := package_files.lacking(True, state.folder(side), wanted)):
        raise GpufleetError(
            f"dpkg cannot read the copy that was made of {', '.join(unsound)}. Have a repository offer the installed "
            "version, which the way back needs."
        )


def is_installed(packages: Packages, wanted: Mapping[str, str]) -> bool:
    return all(packages.installed.get(name) == version for name, version in wanted.items())
