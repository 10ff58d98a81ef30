"""Makes the summary's data from a playbook's account: each host's outcome, and how many have each."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from ...module_utils._base import printable
from ...module_utils._editors import hostlist
from .account import Entry, Kind, Opening

FORMAT = 1
Outcome = dict[str, list[str]]  # one host's texts, by the values of Kind
_COUNTED = {
    "changed": (Kind.INTERRUPTION, Kind.CLUSTER_CHANGE, Kind.HEADLINE, Kind.CHANGE),
    "pending": (Kind.PENDING,),
    "failed": (Kind.FAILURE,),
    "unreachable": (Kind.UNREACHABLE,),
}
STATES = (*_COUNTED, "unfinished", "as_asked")


def make(opening: Opening, entries: Iterable[Entry], finishers: Collection[str] | None) -> dict[str, Any]:
    """`finishers` are the hosts that Ansible has not dropped, or None where the playbook has stopped early."""
    told: dict[str, dict[Kind, dict[str, None]]] = {host: {} for host in opening.hosts}
    notes: dict[str, None] = {}
    for host, kind, text in entries:
        if kind is Kind.OF_FLEET:
            notes[text] = None
        else:
            told.setdefault(host, {}).setdefault(kind, {})[text] = None
    dropped = set(opening.hosts).difference(finishers or ())
    hosts = {}
    for host in hostlist.in_order(told):
        outcome = _outcome(told[host], is_dropped=host in dropped, has_stopped_early=finishers is None)
        states = [state for state, kinds in _COUNTED.items() if any(kind.value in outcome for kind in kinds)]
        if finishers is None and not {"failed", "unreachable"}.intersection(states):
            states.append("unfinished")
        hosts[host] = {"states": states or ["as_asked"], **outcome}
    return {
        "format": FORMAT,
        "playbook": opening.playbook,
        "time": printable.moment(),
        "check_mode": opening.is_preview,
        "stopped_early": finishers is None,
        "counts": {state: sum(state in outcome["states"] for outcome in hosts.values()) for state in STATES},
        "notes": list(notes),
        "hosts": hosts,
    }


def _outcome(told: Mapping[Kind, Iterable[str]], *, is_dropped: bool, has_stopped_early: bool) -> Outcome:
    texts = {kind: list(told[kind]) for kind in Kind if kind in told}
    setbacks = texts.pop(Kind.SETBACK, [])
    if is_dropped and not texts.keys() & {Kind.FAILURE, Kind.UNREACHABLE}:
        if setbacks:
            texts[Kind.FAILURE] = setbacks[-1:]
        elif not has_stopped_early:
            texts[Kind.FAILURE] = ["Ansible has stopped for this host after a failed task. See the error above."]
    return {kind.value: lines for kind, lines in texts.items()}


def offenders(report: Mapping[str, Any], fail_on: str) -> list[str]:
    """List the hosts that make the run fail under gpufleet_fail_on. A leftover is not asked for, and is no drift."""
    states = {"error": set(), "pending": {"pending"}, "change": {"pending", "changed"}}[fail_on]
    return [host for host, outcome in report["hosts"].items() if states.intersection(outcome["states"])]
