"""Which packages take the place of an installed driver's."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping, Sequence

from .._base import versions
from .._base.errors import GpufleetError
from .._driver.api import package_rules

Offers = Callable[[str], Sequence[str]]  # a package's versions, the newest first
Requests = dict[str, str]  # versions by name
_WITH_THE_DRIVER = re.compile("fabric-?manager|imex")


def check(driver: str, toolkit: str, origin: Mapping[str, str]) -> None:
    if not re.fullmatch(r"keep|latest|\d{3}|(?:\d:)?\d{3}(?:\.\d+){1,2}(?:-[\w.+~*]+)?", driver):
        name = origin.get("driver") or "gpu_upgrade_driver"
        raise GpufleetError(f"{name} is {driver!r}. Give latest, a branch, a version in quotes, or keep.")
    if not re.fullmatch(r"keep|latest|\d[\w.~-]+", toolkit):
        name = origin.get("toolkit") or "gpu_upgrade_toolkit"
        raise GpufleetError(f"{name} is {toolkit!r}. Give latest, a version, or keep.")


def branch_of(old: str, asked: str) -> str:
    return (old if asked == "latest" else asked)[:3]


def candidates(installed: Mapping[str, str], old: str, branch: str, offers: Offers) -> dict[str, Requests]:
    """Give the requests for each version that the module and Fabric Manager both have."""
    by_version: dict[str, dict[str, tuple[str, str]]] = {}
    for name in package_rules.of_version(installed, old):
        # Names may have the branch in them, and from some branch on no longer do.
        for successor in dict.fromkeys(name.replace(f"-{old[:3]}", suffix) for suffix in (f"-{branch}", "")):
            for offer in offers(successor):
                by_version.setdefault(versions.find(offer) or "", {}).setdefault(name, (successor, offer))
    needed = essentials(installed, old)
    return {version: dict(found.values()) for version, found in by_version.items() if version and needed <= {*found}}


def essentials(installed: Mapping[str, str], old: str) -> set[str]:
    """Name the installed packages that must have a successor."""
    parts = package_rules.of_version(installed, old)
    return {name for name in parts if _WITH_THE_DRIVER.search(name) or package_rules.is_core(name)}


def within_reach(offered: Collection[str], old: str, asked: str) -> list[str]:
    """List the versions that meet the request, the oldest first. Only a version that is named leads down a branch."""
    if "." in asked:
        return [asked] if asked in (old, *offered) else []
    branch = branch_of(old, asked)
    floor = versions.parse(old) if old.startswith(branch) else ()
    fitting = (one for one in {old, *offered} if one.startswith(branch) and versions.parse(one) >= floor)
    return sorted(fitting, key=versions.parse)


def not_on_offer(names: Collection[str], asked: str, offered: Collection[str]) -> GpufleetError:
    listed = ", ".join(sorted(offered, key=versions.parse)[-8:]) or "none"
    return GpufleetError(
        f"No repository offers {', '.join(sorted(names))} at {asked}. On offer: {listed}. Ask for a version that is on "
        "offer, or add a repository that has yours to the node. The roles give an adopted driver no repository."
    )


def successors(installed: Mapping[str, str], old: str, asked: str, offers: Offers) -> tuple[list[str], Requests]:
    """List the versions that meet the request, and give the requests for the last, which is the newest."""
    offered = {} if asked == old else candidates(installed, old, branch_of(old, asked), offers)
    if not (reach := within_reach(offered, old, asked)):
        raise not_on_offer(essentials(installed, old), asked, offered)
    return reach, {} if reach[-1] == old else offered[reach[-1]]
