"""Keeps upgrades from moving a pinned toolkit."""

from __future__ import annotations

from .._base import versions
from .._packages.packages import Packages
from .hold_rules import TOOLKIT_FAMILY

__all__ = ["TOOLKIT_FAMILY", "ensure"]


def ensure(packages: Packages, version: str | None) -> None:
    """Hold the packages at `version`, or with None let them go."""
    is_there = version and TOOLKIT_FAMILY.members(packages.installed, str(versions.find(version)))
    packages.hold(TOOLKIT_FAMILY, versions.find(version or "") if is_there and _has_needs(packages) else None)


def _has_needs(packages: Packages) -> bool:
    lacking = [name for name in packages.hold_needs if name not in packages.installed]
    if not lacking or packages.platform.situation.progress.can_hold:  # in a preview, by the driver's role
        return True
    if not all(map(packages.offers, lacking)):
        packages.run.pending.append(
            f"holding the toolkit, which needs {', '.join(lacking)}. No repository offers that package, so enable one "
            "that does."
        )
        return False
    if may_install := packages.may_install(lacking):
        packages.install(lacking)
    return may_install
