"""Arranges hosts' versions as few entries: one for the fleet, then by group, and by host only where no group serves."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping

from ...module_utils._base import versions
from .content import IMAGES, Entries, Members

_NO_KIND_OF_NODE = ("all", "ungrouped", IMAGES)
_TRIED_FOR_THE_FLEET = 4  # of the commonest versions


class Inventory:
    def __init__(self, members: Members) -> None:
        self.members = {str(group): frozenset(map(str, hosts)) for group, hosts in members.items()}
        self._groups: dict[str, list[str]] = {}
        for group, hosts in self.members.items():
            for host in hosts:
                self._groups.setdefault(host, []).append(group)

    def version(self, entries: Entries, host: str) -> str | None:
        """Give the version that the entries have for a host, or None where its groups disagree."""
        version, *others = entries.versions(host, self._groups[host], self.members)
        return None if others else version


def arrange(found: Mapping[str, str], silent: Collection[str], earlier: Entries, inventory: Inventory) -> Entries:
    """Lock the versions that were `found`. The `silent` hosts keep theirs, and entries that none contradicts stay."""
    wanted = {host: version for host in silent if (version := inventory.version(earlier, host))} | dict(found)
    exempting = earlier._replace(fleet="?")
    wanted |= {host: "" for host in (*found, *silent) if inventory.version(exempting, host) == ""}
    if all(inventory.version(earlier, host) == version for host, version in wanted.items()):
        return earlier
    groups = {
        group: version
        for group, version in earlier.groups.items()
        if not version or inventory.members.get(group, frozenset()).isdisjoint(wanted)
    }
    hosts = {host: version for host, version in earlier.hosts.items() if not version or host not in wanted}
    counts = Counter(filter(None, wanted.values()))
    commonest = sorted(counts, key=lambda version: (counts[version], versions.parse(version)), reverse=True)
    drafts = [
        _completed(Entries(fleet, dict(groups), dict(hosts)), wanted, inventory, earlier.groups)
        for fleet in commonest[:_TRIED_FOR_THE_FLEET]
    ]
    return min(drafts, key=lambda draft: (len(draft.hosts), len(draft.groups)))


def _completed(entries: Entries, wanted: Mapping[str, str], inventory: Inventory, known: Collection[str]) -> Entries:
    """Add the group that puts most hosts right for as long as one does, and then the hosts that are left."""
    while offers := _group_offers(entries, wanted, inventory):
        _gain, _is_exact, group, version = min(offers, key=lambda one: (-one[0], not one[1], one[2] not in known, one))
        entries.groups[group] = version
    entries.hosts.update({host: one for host, one in wanted.items() if inventory.version(entries, host) != one})
    return entries


def _group_offers(
    entries: Entries, wanted: Mapping[str, str], inventory: Inventory
) -> list[tuple[int, bool, str, str]]:
    """List the entries that would help: by how many hosts, whether none is put wrong, the group and its version."""
    is_right = {host: inventory.version(entries, host) == version for host, version in wanted.items()}
    taken = [(inventory.members.get(group, frozenset()), version) for group, version in entries.groups.items()]
    offers = []
    for group, hosts in inventory.members.items():
        if group in entries.groups or group in _NO_KIND_OF_NODE or all(is_right.get(host, True) for host in hosts):
            continue
        reached = {host for host in hosts if host in wanted}.difference(
            entries.hosts, *(inner for inner, _own in taken if inner < hosts)
        )
        for version, count in Counter(filter(None, map(wanted.get, reached))).items():
            gain = count - sum(map(is_right.__getitem__, reached))
            # A host in two groups, neither inside the other, would have two versions.
            if gain > 0 and all(own == version or _nest(hosts, other) for other, own in taken):
                offers.append((gain, count == len(reached), group, version))
    return offers


def _nest(one: frozenset[str], other: frozenset[str]) -> bool:
    return one.isdisjoint(other) or one < other or other < one
