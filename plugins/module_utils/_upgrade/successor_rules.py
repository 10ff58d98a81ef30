"""Which packages take the place of an installed driver's."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence

from .._base import versions
from .._base.errors import GpufleetError
from .._driver.api import package_rules

Offers = Callable[[str], Sequence[str]]  # a package's versions, the newest first
_WITH_THE_DRIVER = re.compile("fabric-?manager|imex")


def check(driver: str, toolkit: str) -> None:
    if not re.fullmatch(r"keep|latest|\d{3}(\.\d+){0,2}", driver):
        raise GpufleetError(f"gpu_upgrade_driver is {driver!r}. Give latest, a branch, a version in quotes, or keep.")
    if not re.fullmatch(r"keep|latest|\d[\w.~-]+", toolkit):
        raise GpufleetError(f"gpu_upgrade_toolkit is {toolkit!r}. Give latest, a version, or keep.")


def successors(installed: Mapping[str, str], old: str, asked: str, offers: Offers) -> tuple[str, dict[str, str]]:
    """Choose the newest version that the module and Fabric Manager both have, and give the requests for it."""
    old_branch = old[:3]
    branch = old_branch if asked == "latest" else asked[:3]
    by_version: dict[str, dict[str, tuple[str, str]]] = {}
    parts = package_rules.of_version(installed, old)
    for name in parts:
        # Names may have the branch in them, and from some branch on no longer do.
        for successor in dict.fromkeys(name.replace(f"-{old_branch}", suffix) for suffix in (f"-{branch}", "")):
            for offer in offers(successor):
                by_version.setdefault(versions.find(offer) or "", {}).setdefault(name, (successor, offer))
    needed = {name for name in parts if _WITH_THE_DRIVER.search(name) or package_rules.is_core(name)}
    whole = [version for version, found in by_version.items() if version and needed <= found.keys()]
    whole.sort(key=versions.parse)
    fitting = [version for version in whole if (version == asked if "." in asked else version.startswith(branch))]
    has_newer = bool(fitting) and versions.parse(fitting[-1]) > versions.parse(old)
    if asked == old or ("." not in asked and branch == old_branch and not has_newer):
        return old, {}
    if not fitting:
        raise GpufleetError(
            f"No repository offers {', '.join(sorted(needed))} at {asked}. On offer: {', '.join(whole[-8:]) or 'none'}."
        )
    return fitting[-1], dict(by_version[fitting[-1]].values())
