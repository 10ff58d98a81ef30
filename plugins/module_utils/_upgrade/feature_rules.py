"""The Slurm feature that names a node's driver, and the waiting jobs that depend on it."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

PREFIX = "gpufleet_driver_"
_LISTS = ("AvailableFeatures", "ActiveFeatures")
_OURS = re.compile(rf"(?<![\w.-]){PREFIX}[\d.]+")


class WaitingJob(NamedTuple):
    id: str
    node_count: int
    partitions: Collection[str]
    constraint: str


class Member(NamedTuple):
    """A node, in one of its partitions."""

    name: str
    partition: str
    is_in_service: bool
    features: str


def ours(features: str) -> list[str]:
    """Find our features in a node's list, or in a job's constraint."""
    return list(dict.fromkeys(_OURS.findall(features)))


def update(node: Mapping[str, str], version: str | None) -> list[str]:
    """Give the arguments for scontrol, if any, that leave the site's features and this version's."""
    own = [PREFIX + version] if version else []
    if all(ours(node.get(key, "")) == own for key in _LISTS):
        return []
    return [f"{key}={','.join([*_sites(node.get(key, '')), *own])}" for key in _LISTS]


def _sites(features: str) -> list[str]:
    return [one for one in features.split(",") if one not in ("", "(null)") and not _OURS.fullmatch(one)]


def bound_to(feature: str, jobs: Iterable[WaitingJob]) -> list[WaitingJob]:
    """Pick the jobs that take this driver and no other."""
    return [job for job in jobs if ours(job.constraint) == [feature]]


def stranded(name: str, feature: str, jobs: Iterable[WaitingJob], members: Iterable[Member]) -> list[str]:
    """List those of the bound `jobs` that could run, and would have too few nodes in service without this one."""
    havers = [member for member in members if feature in ours(member.features)]
    found = []
    for job in jobs:
        usable = {member.name: member.is_in_service for member in havers if member.partition in job.partitions}
        others = sum(is_in_service for other, is_in_service in usable.items() if other != name)
        if name in usable and others < job.node_count <= len(usable):
            found.append(job.id)
    return found
