"""Which of the controller's files a host gets. The plan and the host itself decide by the same rule."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from ..default_rules import HOOKS

TOPOLOGY_FILES = ("topology.conf", "topology.yaml")
# The role does not edit these, and a site may have reason to give a host its own.
COMPANIONS = (
    *(f"{name}.conf" for name in "acct_gather helpers job_container mpi oci plugstack".split()),
    *("namespace.yaml", "cli_filter.lua", "scrun.lua"),
)
Digests = Mapping[str, Sequence[str]]  # of each file's text, and of what it says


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
    """The files in `following` are replaced whatever they say, as no host can have a topology of its own."""
    found = Share()
    for name, digests in wanted.items():
        is_hook = name in HOOKS.values()
        if not (is_hook or keeps_copies) or list(have.get(name, ())) == list(digests):
            continue
        is_foreign = name in have and have[name][1] not in known
        if name in companions:
            if name in have and have[name][1] == digests[1]:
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
