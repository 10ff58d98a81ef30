"""What a lock holds, and which of its entries counts for a host."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from ...module_utils._base.errors import GpufleetError

FORMAT = 1
PARTS = ("driver", "toolkit")
IMAGES = "gpufleet_images"  # image.yml makes this group where the inventory lacks it
Members = Mapping[str, Collection[str]]  # the inventory's hosts, by group
_SHAPES = {
    "driver": (r"\d{3}(?:\.\d+){0,2}", 'a version such as "595.71.05", or a branch such as "595"'),
    "toolkit": (r"\d+\.\d+\.\d+[\w.~+-]*", 'a version such as "1.20.2"'),
}


class Entries(NamedTuple):
    """The versions of the driver, or of the toolkit. An empty one leaves its hosts unlocked."""

    fleet: str
    groups: dict[str, str]
    hosts: dict[str, str]

    def narrowest(self, groups: Collection[str], members: Members) -> list[str]:
        """List those of a host's groups that have an entry, less each that has another of them inside it."""
        own = [group for group in groups if group in self.groups]
        if len({self.groups[group] for group in own}) < 2:
            return own
        sets = {group: frozenset(members[group]) for group in own}
        return [group for group in own if not any(sets[other] < sets[group] for other in own)]

    def versions(self, host: str, groups: Collection[str], members: Members) -> set[str]:
        """Give the host's version, or several where its groups disagree."""
        if host in self.hosts:
            return {self.hosts[host]}
        return {self.groups[group] for group in self.narrowest(groups, members)} or {self.fleet}


class Lock(NamedTuple):
    name: str  # of its file
    pins: dict[str, Entries]  # by PARTS

    def version(self, part: str, host: str, groups: Collection[str], members: Members) -> str:
        entries, groups = self.pins[part], ["all", *groups]
        version, *others = entries.versions(host, groups, members)
        if others:
            names = " and ".join(entries.narrowest(groups, members))
            raise GpufleetError(
                f"{self.name}: this host is in the groups {names}, whose {part} versions differ. Give the host an "
                "entry under hosts in the lock, or give those groups the same version."
            )
        return version


def damaged(name: str, fault: str) -> GpufleetError:
    return GpufleetError(f"{name}: {fault}. Correct the lock, or delete it and run lock.yml.")


def fits(part: str, version: str) -> bool:
    return bool(re.fullmatch(_SHAPES[part][0], version, re.ASCII))


def parse(data: Any, name: str, members: Members) -> Lock:
    """Check the value of gpufleet_lock. lock.yml writes `format` last, so that a file that was cut short lacks it."""
    if not isinstance(data, Mapping) or data.get("format") is None:
        raise damaged(name, f"gpufleet_lock lacks `format: {FORMAT}`, so it may have been cut short")
    if str(data["format"]) != str(FORMAT):
        raise GpufleetError(
            f"{name}: its format is {data['format']}, and this gpufleet reads only {FORMAT}. Use the gpufleet that "
            "wrote it, or delete it and run lock.yml."
        )
    _check_keys(data, (*PARTS, "groups", "hosts", "format"), "gpufleet_lock", name)
    fleet = _versions(data, "gpufleet_lock", name)
    groups, hosts = _section(data, "groups", name), _section(data, "hosts", name)
    unknown = [group for group in groups if group not in members and group != IMAGES]
    if unknown and _has_nodes(members):
        raise damaged(name, f"the inventory has no group {unknown[0]}")
    return Lock(name, {part: Entries(fleet.get(part, ""), _of(part, groups), _of(part, hosts)) for part in PARTS})


def _has_nodes(members: Members) -> bool:
    """Say whether the run has an inventory of nodes. image.yml and batch.yml can do without."""
    images = members.get(IMAGES)
    return bool(set(members["all"]).difference([*images, "localhost"] if images else ()))


def _of(part: str, section: Mapping[str, Mapping[str, str]]) -> dict[str, str]:
    return {owner: entry[part] for owner, entry in section.items() if part in entry}


def _section(data: Mapping[str, Any], key: str, name: str) -> dict[str, dict[str, str]]:
    section = {} if data.get(key) is None else data[key]
    if not isinstance(section, Mapping):
        raise damaged(name, f"{key} must map names to versions")
    found = {}
    for owner, entry in section.items():
        place = f"{key}.{owner}"
        if not isinstance(entry, Mapping) or not entry:
            raise damaged(name, f"{place} must have `driver:` or `toolkit:` below it")
        _check_keys(entry, PARTS, place, name)
        found[str(owner)] = _versions(entry, place, name)
    return found


def _check_keys(entry: Mapping[str, Any], known: Collection[str], place: str, name: str) -> None:
    if unknown := [key for key in entry if key not in known]:
        raise damaged(name, f"{place} has the key {unknown[0]}, and may have only {', '.join(known)}")


def _versions(entry: Mapping[str, Any], place: str, name: str) -> dict[str, str]:
    found = {part: entry[part] for part in PARTS if part in entry}
    for part, version in found.items():
        if isinstance(version, (int, float)) and not isinstance(version, bool):
            raise damaged(name, f"YAML has read {place}.{part} as the number {version}, so it needs quotes")
        if not isinstance(version, str) or (version and not fits(part, version)):
            shown = "without a value" if version is None else repr(version)
            raise damaged(name, f'{place}.{part} is {shown}, and must be {_SHAPES[part][1]}, or "" for none')
    return {part: str(version) for part, version in found.items()}
