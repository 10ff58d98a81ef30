"""Decides which nodes an upgrade takes, in which order, and how many at once. It does no I/O.

A node that the upgrade has out of service holds a place, and the limit is the number of places. A run has three rounds,
each planned when the last has ended: one node after another until a canary has passed, the free nodes, the busy ones.
"""

from __future__ import annotations

import copy
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum

from ...module_utils._base.errors import GpufleetError

ROUNDS = ("canary", "free", "busy")
_MARGIN = 3600  # a job's end is its time limit, and many end before that


class Standing(str, Enum):
    UNSEEN = "not looked at"
    SKIPPED = "skipped"  # it has no GPUs, or nothing to call off
    DONE = "done"
    CALLED_OFF = "called off"
    DRAINING = "draining"
    TO_DO = "to do"
    FAILED = "failed"
    UNREACHABLE = "unreachable"


class Errand(str, Enum):
    NONE = ""
    UPGRADE = "upgrade"  # if it is free
    WAIT = "wait"  # for its work, and then upgrade it
    RESUME = "resume"  # unchanged
    DRAIN = "drain"  # and leave it to a later run


@dataclass
class Node:
    host: str
    standing: Standing = Standing.UNSEEN
    errand: Errand = Errand.NONE  # in the present round
    is_due: bool = False
    has_moved: bool = False  # part of the way, in an earlier run
    only_waits: bool = False  # it is drained and unchanged, so that it may simply be resumed
    is_out: bool = False  # of service, by anyone
    names: list[str] = field(default_factory=list)  # in its schedulers. Without any, nothing can drain it
    work: list[str] = field(default_factory=list)
    free_at: int | None = 0
    wanted_by: list[str] = field(default_factory=list)  # waiting jobs that need its present driver
    waits: bool = True
    patience: int | None = None  # seconds for which its work is waited for, or None where it is then ended
    was_waited_for: bool = False

    @property
    def is_open(self) -> bool:
        return self.is_due and self.standing in (Standing.TO_DO, Standing.DRAINING)

    def is_hopeless(self, now: float) -> bool:
        """Say whether its work is known to end long after the wait would."""
        if self.patience is None or self.free_at is None or self.has_moved:
            return False
        return self.free_at > now + self.patience + _MARGIN


@dataclass
class Fleet:
    limit: int = 1
    width: int = 1  # nodes that are upgraded at once
    out: set[str] = field(default_factory=set)  # who holds the places, also outside this run
    has_canary: bool = False  # a node has passed in this run


Wave = list[tuple[Node, Errand]]


def limit_of(asked: str, batch: int, node_count: int) -> int:
    """Read gpu_upgrade_max_unavailable. A percentage is rounded down, to no less than one."""
    if not (text := asked.strip()):
        return max(batch, 1)
    if re.fullmatch("[0-9]+", text) and int(text):
        return int(text)
    if (found := re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) ?%", text)) and 0 < float(found[1]) <= 100:
        return max(int(float(found[1]) * node_count / 100), 1)
    raise GpufleetError(
        f"gpu_upgrade_max_unavailable is {asked!r}. Give a number of nodes from 1 up, or a percentage such as 5%."
    )


def waves(name: str, fleet: Fleet, nodes: Sequence[Node], now: float) -> list[Wave]:
    """Plan a round. `nodes` are in the inventory's order, which settles ties."""
    if name == "canary":
        planned = _canary_round(fleet, nodes, now)
    elif name == "free":
        planned = _free_nodes(fleet, fleet.out, _unmoved(nodes), fleet.width) if fleet.has_canary else []
    else:
        planned = _busy_round(fleet, _unmoved(nodes), now)
    return [wave for wave in planned if wave]


def _canary_round(fleet: Fleet, nodes: Sequence[Node], now: float) -> list[Wave]:
    """The round ends with the first node that passes, so that no two are canaries at once."""
    moved = [node for node in nodes if node.is_open and node.has_moved]
    waiting = _by_end(node for node in nodes if node.only_waits and node.standing is Standing.DRAINING)
    needless = [node for node in waiting if not node.is_due or node.wanted_by or (node.waits and node.is_hopeless(now))]
    out = fleet.out - _hosts(needless)
    busy = [node for node in waiting if node.host in out and node.work]
    excess = busy[::-1][: max(len(out) - fleet.limit, 0)]  # the limit has been lowered
    out -= _hosts([*excess, *moved])
    resumed = _hosts([*needless, *excess])
    rest = [node for node in _unmoved(nodes) if node.host not in resumed]
    planned: list[Wave] = [
        [(node, Errand.RESUME) for node in (*needless, *excess)],
        [(node, Errand.WAIT if node.waits else Errand.UPGRADE) for node in moved],
        *_free_nodes(fleet, out, rest, 1),
    ]
    taken = {node.host for wave in planned for node, _errand in wave}
    awaited = [node for node in _awaited(out, rest) if node.host not in taken and not node.is_hopeless(now)]
    has_room = len(out - _hosts(rest)) < fleet.limit
    return planned + [[(node, Errand.WAIT)] for node in awaited if has_room or node.host in out]


def _free_nodes(fleet: Fleet, out: set[str], nodes: Sequence[Node], width: int) -> list[Wave]:
    """Take first those that give a place up. If draining nodes hold all places, the last to come free lends its own."""
    free = [node for node in nodes if not node.work and not node.wanted_by]
    holders = [node for node in free if node.host in out]
    # One that someone else has taken out may be broken, and would be a poor canary.
    others = sorted((node for node in free if node.host not in out), key=lambda node: node.is_out)
    room = fleet.limit - len(out) + len(holders)
    planned = _in_waves(holders, Errand.UPGRADE, width)
    if others and room < 1:
        lenders = _by_end(node for node in nodes if node.host in out and node.only_waits and node.work)[::-1]
        if len(lenders) < 1 - room:
            return planned
        planned.append([(node, Errand.RESUME) for node in lenders[: 1 - room]])
    return planned + _in_waves(others, Errand.UPGRADE, min(width, max(room, 1)))


def _busy_round(fleet: Fleet, nodes: Sequence[Node], now: float) -> list[Wave]:
    awaited = _awaited(fleet.out, nodes)
    hopeful = [node for node in awaited if not node.is_hopeless(now)]
    room = fleet.limit - len(fleet.out - _hosts(hopeful))
    if room < 1:
        hopeful = [node for node in hopeful if node.host in fleet.out]
    width = min(fleet.width, max(room, 1)) if fleet.has_canary else 1
    planned = _in_waves(hopeful, Errand.WAIT, width)
    if room > 0:  # one look at them all, since some may have come free meanwhile
        planned.append([(node, Errand.WAIT) for node in awaited if node.is_hopeless(now)])
    drainable = [node for node in nodes if not (node.waits or node.is_out or node.wanted_by) and node.names]
    resumed_by_hand = [node for node in drainable if node.host in fleet.out]
    soonest = _by_end(node for node in drainable if node.host not in fleet.out and node.work)
    chosen = [*resumed_by_hand, *soonest[: max(room, 0)]]
    return [*planned, [(node, Errand.DRAIN) for node in chosen]]


def _awaited(out: set[str], nodes: Iterable[Node]) -> list[Node]:
    found = _by_end(node for node in nodes if node.waits and not node.was_waited_for and not node.wanted_by)
    return sorted(found, key=lambda node: node.host not in out)


def _unmoved(nodes: Iterable[Node]) -> list[Node]:
    return [node for node in nodes if node.is_open and not node.has_moved]


def _by_end(nodes: Iterable[Node]) -> list[Node]:
    return sorted(nodes, key=lambda node: (node.free_at is None, node.free_at or 0))


def _hosts(nodes: Iterable[Node]) -> set[str]:
    return {node.host for node in nodes}


def _in_waves(nodes: Sequence[Node], errand: Errand, width: int) -> list[Wave]:
    return [[(node, errand) for node in nodes[start : start + width]] for start in range(0, len(nodes), width)]


def admitted(fleet: Fleet, wave: Sequence[Node], now: float) -> list[Node]:
    """Pick those of a wave that may have their turn, by a fresh look at them. It is this that keeps the limit."""
    places = fleet.limit - len(fleet.out)
    upgrades = fleet.width if fleet.has_canary else 1
    found = []
    for node in wave:
        if node.errand is Errand.RESUME or node.has_moved:
            found.append(node)
            continue
        needs_place, is_upgrade = node.host not in fleet.out, node.errand is not Errand.DRAIN
        is_busy = {Errand.UPGRADE: bool(node.work), Errand.WAIT: needs_place and node.is_hopeless(now)}
        if node.wanted_by or is_busy.get(node.errand) or (needs_place and places < 1) or (is_upgrade and upgrades < 1):
            continue
        places -= needs_place
        upgrades -= is_upgrade
        found.append(node)
    return found


def forecast(fleet: Fleet, nodes: Sequence[Node], now: float) -> dict[str, list[Errand]]:
    """Give each host's errands in a run in which nothing fails, and all work that is waited for ends in time."""
    fleet, nodes = copy.deepcopy(fleet), [copy.copy(node) for node in nodes]
    errands: dict[str, list[Errand]] = {}
    for name in ROUNDS:
        for wave in waves(name, fleet, nodes, now):
            for node, errand in wave:
                node.errand = errand
            for node in admitted(fleet, [node for node, _errand in wave], now):
                errands.setdefault(node.host, []).append(node.errand)
                _imagine(fleet, node)
            if name == "canary" and fleet.has_canary:
                break
    return errands


def _imagine(fleet: Fleet, node: Node) -> None:
    if node.errand is Errand.DRAIN or (node.errand is Errand.UPGRADE and node.work):
        fleet.out.add(node.host)
        node.standing = Standing.DRAINING
        return
    fleet.out.discard(node.host)
    node.is_out = node.only_waits = False
    node.standing = Standing.TO_DO if node.errand is Errand.RESUME else Standing.DONE
    fleet.has_canary |= node.errand is not Errand.RESUME
