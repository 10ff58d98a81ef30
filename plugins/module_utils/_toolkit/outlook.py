"""Finds out, on a scratch copy of the package manager's state, which toolkit a host has and could have."""

from __future__ import annotations

from .._base import versions
from .._base.errors import GpufleetError
from .._packages.agreement_rules import Standing
from .._packages.packages import Packages
from .._system import engine_programs
from . import role, toolkit_rules
from .settings import ToolkitSettings


def standing(trial: Packages, settings: ToolkitSettings, lock: str) -> Standing:
    """Refuse a version of the `lock` that the host lacks and cannot get. Other faults are left to the role."""
    if engine_programs.operators_toolkit() or role.is_brights(trial):
        return Standing()
    if kept := toolkit_rules.kept_version(trial.installed, settings.version):
        return Standing(have=kept)
    have = toolkit_rules.kept_version(trial.installed, "") or ""
    try:
        suiting = _on_offer(trial, settings, lock)
    except GpufleetError as error:
        if lock:
            raise GpufleetError(f"{lock} asks for toolkit {settings.version}. {error}{trial.update_notes()}") from error
        return Standing(have=have)
    if settings.version not in ("", "latest"):
        return Standing(have=have if lock and have else suiting[0])
    # No host follows another to a version with known container escapes.
    safe = [one for one in suiting if versions.parse(one) >= versions.parse(toolkit_rules.MINIMUM_SAFE)]
    return Standing("", have, tuple(safe or suiting), seeks_newest=settings.version == "latest")


def _on_offer(trial: Packages, settings: ToolkitSettings, lock: str) -> list[str]:
    if settings.add_repos:
        trial.ensure_repository(role.repository_of(trial.platform, settings), needed=True)
    offered = {name: trial.offered_versions(name) for name in toolkit_rules.PACKAGES}
    return toolkit_rules.suiting_versions(offered, settings.version, lock)
