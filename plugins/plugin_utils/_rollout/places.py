"""Counts the nodes that the upgrade has out of service, also outside this run. It does no I/O."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from ...module_utils._upgrade.ledger_rules import Place
from .planning import Node, Standing

PURPOSE = "upgrade"
SLURMD_STOPPED = "slurmd was stopped before"  # in the reason of a node that was out of service without us


class Count(NamedTuple):
    places: dict[str, Place]  # by host
    strangers: list[str]  # drained by an upgrade, under a name that is no known host's
    lost: list[str]  # in mid-upgrade, and not to be reached


def is_ours(purpose: str, reason: str) -> bool:
    """Say whether a node is out of service because of an upgrade. One that is down for other reasons is not."""
    return purpose == PURPOSE and SLURMD_STOPPED not in reason


def count(
    nodes: Sequence[Node], noted: Mapping[str, Place], answers: Mapping[str, bool], absent: Mapping[str, bool]
) -> Count:
    """Believe a host of this run, then one outside that `answers` whether it is held, then its scheduler.

    `noted` is the ledger's. `absent` says of each node that the schedulers have out of service whether it is ours.
    """
    seen = {node.host: node for node in nodes if node.standing not in (Standing.UNSEEN, Standing.UNREACHABLE)}
    places = {host: Place(node.names) for host, node in seen.items() if node.standing is Standing.DRAINING}
    lost = []
    for host, place in noted.items():
        if host in seen or not answers.get(host, True):
            continue
        if host not in answers and place.is_changing:
            lost.append(host)
        elif host not in answers and _is_taken_over(place.names, absent):
            continue
        places[host] = place
    names = [*(node.names for node in seen.values()), *(place.names for place in places.values()), list(places)]
    known = {name for own in names for name in own}
    return Count(places, [name for name, is_own in absent.items() if is_own and name not in known], lost)


def _is_taken_over(names: Collection[str], absent: Mapping[str, bool]) -> bool:
    """Say whether someone has given a dead node a reason of their own, which frees its place."""
    verdicts = [absent[name] for name in names if name in absent]
    return bool(verdicts) and not any(verdicts)
