"""Decides which of the controller's files a host gets, for the plan and for the host itself."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ..default_rules import HOOKS

TOPOLOGY_FILES = ("topology.conf", "topology.yaml")
# The role does not edit these, and a site may have reason to give a host its own.
COMPANIONS = (
    *(f"{name}.conf" for name in "acct_gather helpers job_container mpi oci plugstack".split()),
    *("namespace.yaml", "cli_filter.lua", "scrun.lua"),
)


class Digest(NamedTuple):
    text: str
    meaning: str  # of the text without its comments and spacing


class Privacy(NamedTuple):
    """Of a file that not all may read."""

    mode: int
    owner: str
    group: str


Digests = Mapping[str, Digest]  # by the files' names


@dataclass
class Share:
    written: list[str] = field(default_factory=list)
    foreign: list[str] = field(default_factory=list)  # they say something that the controller's never did
    own: list[str] = field(default_factory=list)  # companions that differ, and stay


def share(
    have: Digests,
    wanted: Digests,
    known: Collection[str],
    *,
    companions: Collection[str],
    following: Collection[str],
    keeps_copies: bool,
    overwrites: bool,
) -> Share:
    """Sort the controller's files by what a host does with them. Those in `following` are always replaced."""
    found = Share()
    for name, digest in wanted.items():
        is_hook = name in HOOKS.values()
        if not (is_hook or keeps_copies) or have.get(name) == digest:
            continue
        is_foreign = name in have and have[name].meaning not in known
        if name in companions:
            if name in have and have[name].meaning == digest.meaning:
                continue
            # A plugin that the controller's file requires may be missing here, and would then fail every job.
            is_foreign |= name == "plugstack.conf" and name not in have and "slurm.conf" in have
        if is_hook or overwrites or name in following or not is_foreign:
            found.written.append(name)
        elif name in companions:
            found.own.append(name)
        else:
            found.foreign.append(name)
    return found
