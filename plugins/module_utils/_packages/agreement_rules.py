"""Chooses one version for the hosts of a run, as far as their repositories allow."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from .._base import versions


class Standing(NamedTuple):
    """What one host has of the driver, or of the toolkit, and what it could take."""

    branch: str = ""  # hosts agree only within one. The toolkit has none
    have: str = ""  # its version of that branch
    offered: tuple[str, ...] = ()  # empty where it keeps what it has
    seeks_newest: bool = False  # it follows no older host, and never moves back

    @property
    def choices(self) -> set[str]:
        if not self.have:
            return set(self.offered)
        return {self.have, *(one for one in self.offered if versions.dpkg_order(one) > versions.dpkg_order(self.have))}


def agree(standings: Mapping[str, Standing]) -> dict[str, str]:
    """Give each host its version: the one that others have if it is on offer, else the newest that all can have.

    Where none suits all, it is the one that most can have, and so on for the rest. A host that has nothing, and is
    offered nothing, is left out.
    """
    branches: dict[str, dict[str, Standing]] = {}
    for host, standing in standings.items():
        if standing.have or standing.offered:
            branches.setdefault(standing.branch, {})[host] = standing
    return {host: version for hosts in branches.values() for host, version in _within_branch(hosts).items()}


def _within_branch(standings: Mapping[str, Standing]) -> dict[str, str]:
    agreed = {host: one.have for host, one in standings.items() if one.have and not one.seeks_newest}
    undecided = {host: one.choices for host, one in standings.items() if host not in agreed}
    followers = {host: choices for host, choices in undecided.items() if not standings[host].seeks_newest}
    holders = Counter(agreed.values())

    def merit(version: str) -> tuple[object, ...]:
        return all(version in choices for choices in followers.values()), holders[version], versions.dpkg_order(version)

    for version in sorted(holders, key=merit, reverse=True):
        agreed |= {host: version for host, choices in followers.items() if version in choices and host not in agreed}
    while undecided := {host: choices for host, choices in undecided.items() if host not in agreed}:
        takers = Counter(version for choices in undecided.values() for version in choices)
        _count, _order, best = max((count, versions.dpkg_order(one), one) for one, count in takers.items())
        agreed |= {host: best for host, choices in undecided.items() if best in choices}
    return agreed


def remarks(noun: str, standings: Mapping[str, Standing], agreed: Mapping[str, str]) -> dict[str, str]:
    """Word, for each host that had to choose, that no version suits all, or that it waits for the others."""
    outcomes: dict[str, set[str]] = {}  # by branch: the versions of the hosts that chose, or seek the newest
    kept: dict[str, set[str]] = {}  # and those of the others
    for host, version in agreed.items():
        one = standings[host]
        (outcomes if one.offered or one.seeks_newest else kept).setdefault(one.branch, set()).add(version)
    found = {}
    for host, one in standings.items():
        if not one.offered:
            continue
        version, chosen, others = agreed[host], outcomes[one.branch], kept.get(one.branch, set())
        if len(chosen) > 1 or (others and version not in others and not one.seeks_newest):
            rest = " and ".join(sorted((chosen | others) - {version}, key=versions.dpkg_order))
            found[host] = (
                f"no one {noun} version suits all hosts, so this host gets {version} where others have {rest}. Check "
                "that their repositories offer the same versions"
            )
        elif one.seeks_newest and (newest := max(one.choices, key=versions.dpkg_order)) != version:
            found[host] = f"{noun} {newest} is on offer, but {version} is the newest that all hosts can have"
    return found
