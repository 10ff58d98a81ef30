"""Which of Slurm's releases work together."""

from __future__ import annotations

from collections.abc import Iterable

from .._base import versions
from .._base.errors import GpufleetError

_BEFORE_HALF_YEARLY = [(17, 2), (17, 11), (18, 8), (19, 5), (20, 2), (20, 11), (21, 8), (22, 5), (23, 2), (23, 11)]
_FIRST_THAT_SERVES_THREE_BACK = (24, 11)


def release(version: str | None) -> versions.Version:
    return versions.parse(version)[:2]


def oldest_served(controller: str) -> versions.Version:
    own = release(controller)
    later = [(year, month) for year in range(24, own[0] + 1) for month in (5, 11)]
    earlier = [one for one in (*_BEFORE_HALF_YEARLY, *later) if one < own]
    return min(earlier[-3:] if own >= _FIRST_THAT_SERVES_THREE_BACK else earlier[-2:], default=own)


def serves_all(controller: str | None, found: Iterable[str | None]) -> bool:
    if not controller:
        return False
    return all(oldest_served(controller) <= release(version) <= release(controller) for version in found)


def check(controller: str | None, version: str | None, *, is_installed: bool) -> None:
    """Refuse a release that the controller does not serve. A package with an odd number is judged once installed."""
    if not controller or not version or (not is_installed and release(version) < _BEFORE_HALF_YEARLY[0]):
        return
    oldest, newest = oldest_served(controller), release(controller)
    if not oldest <= release(version) <= newest:
        found = f"This host has Slurm {version}" if is_installed else f"This host would get Slurm {version}"
        remedy = (
            "Install one of those releases here"
            if is_installed
            else "Set slurm_gpu_repo_url or slurm_gpu_packages to get one of those releases"
        )
        raise GpufleetError(
            f"{found}, which cannot talk to Slurm {controller} on Slurm's controller, so the host was not added. Slurm "
            f"{controller} serves the releases {_text(oldest)} to {_text(newest)}. {remedy}."
        )


def oldest(found: Iterable[str | None]) -> versions.Version:
    return min(filter(None, map(release, found)))


def _text(one: versions.Version) -> str:
    return f"{one[0]}.{one[1]:02}"
