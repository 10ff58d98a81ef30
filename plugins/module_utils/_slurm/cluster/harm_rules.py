"""Finds the jobs and reservations that would suffer if nodes, partitions, features or GPUs went."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from ..._editors import hostlist
from ..conf import value_rules
from ..conf.document_text import Document
from ..running_rules import Running
from .draft_rules import features_of, listed, partition_members

_SIZE = "cpus boards sockets socketsperboard corespersocket threadspercore realmemory".split()
_COUNT = re.compile(r"(\d+)([kmgtp]?)")


class Resource(NamedTuple):
    kind: str
    type: str
    amount: int


class Job(NamedTuple):
    id: str
    is_waiting: bool
    nodes: tuple[str, ...] = ()  # those that it has
    named: tuple[str, ...] = ()  # those that it asks for by name
    partitions: tuple[str, ...] = ()
    node_count: int = 1
    gres: tuple[Resource, ...] = ()  # what each of its nodes needs at least
    features: str = ""


class Queue(NamedTuple):
    jobs: Sequence[Job] = ()
    in_use: Mapping[str, Sequence[Resource]] = {}  # by node
    reservations: Mapping[str, Sequence[str]] = {}  # the nodes of those that list them

    def jobs_on(self, nodes: Collection[str]) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        wanted = set(nodes)
        for job in self.jobs:
            for node in wanted.intersection(() if job.is_waiting else job.nodes):
                found.setdefault(node, []).append(job.id)
        return found


class _Offer(NamedTuple):
    partitions: Mapping[str, set[str]]
    features: Mapping[str, set[str]]
    gres: Mapping[str, Sequence[Resource]]


def resources(text: str) -> list[Resource]:
    """Read GRES as slurm.conf, sinfo and each release's squeue write it."""
    found = []
    for item in value_rules.items(text.lower()):
        plain = re.sub(r"\([^)]*\)|^gres[/:]", "", item).replace("=", ":")
        words = [word for word in plain.split(":") if word not in ("", "no_consume", "n/a")]
        count = _COUNT.fullmatch(words[-1]) if words[1:] else None
        if words:
            amount = int(count[1]) * 1024 ** " kmgtp".index(count[2] or " ") if count else 1
            found.append(Resource(words[0], "".join(words[1 : -1 if count else None]), amount))
    return found


def objections(
    found: Document, planned: Document, running: Running, queue: Queue, leaving: Collection[str], *, waits: bool
) -> list[str]:
    """Say what loading `planned` in place of `found` would harm. With `waits`, the jobs on `leaving` end first."""
    dynamic = set(running.dynamic_nodes)
    gone = {name for name in running.nodes if name in leaving or not (name in planned.nodes or name in dynamic)}
    awaited = set(leaving) if waits else set()
    jobs = [job for job in queue.jobs if job.is_waiting or awaited.isdisjoint(job.nodes)]
    before = _live_offer(running)
    after = _offer_after(before, found, planned, gone)
    lines = [f"{node} runs {_some(ids)}" for node, ids in sorted(queue.jobs_on(gone - awaited).items())]
    # Slurm fails a job that names an unknown node, even one that runs on others of its list.
    if ids := [job.id for job in jobs if gone.intersection(job.named) and gone.isdisjoint(job.nodes)]:
        named = {name for job in jobs for name in job.named} & gone
        lines.append(f"{listed(list(named))} is asked for by name, by {_some(ids)}")
    for name, nodes in queue.reservations.items():
        if held := gone.intersection(nodes):
            lines.append(f"the reservation {name} has {listed(list(held))}")
    for name in before.partitions.keys() - after.partitions.keys():
        if ids := [job.id for job in jobs if name in job.partitions]:
            lines.append(f"the partition {name} has {_some(ids)}")
    if ids := list(_stranded(jobs, before, after, gone, planned)):
        lines.append(f"too few nodes with the partition, features or GPUs would be left for the waiting {_some(ids)}")
    return [*lines, *_of_resources(found, planned, queue, before, after)]


def _some(ids: Sequence[str]) -> str:
    more = f" and {len(ids) - 5} more" if ids[5:] else ""
    return f"job{'s' if ids[1:] else ''} {', '.join(ids[:5])}{more}"


def _live_offer(running: Running) -> _Offer:
    return _Offer(
        {name: set(hostlist.expand(one["Nodes"].replace("(null)", ""))) for name, one in running.partitions.items()},
        {name: set(value_rules.items(node.get("AvailableFeatures", ""))) for name, node in running.nodes.items()},
        {name: resources(node.get("Gres", "")) for name, node in running.nodes.items()},
    )


def _offer_after(live: _Offer, found: Document, planned: Document, gone: set[str]) -> _Offer:
    """Take from the live cluster what the edit takes from the files."""
    were, will_be = partition_members(found), partition_members(planned)
    partitions = {
        name: nodes - gone - (were.get(name, set()) - will_be.get(name, set()))
        for name, nodes in live.partitions.items()
        if name in will_be or name not in were
    }
    features, gres = dict(live.features), {name: have for name, have in live.gres.items() if name not in gone}
    for name in gres.keys() & planned.nodes.keys():
        new = planned.nodes[name].values
        old = found.nodes[name].values if name in found.nodes else new
        features[name] = features[name] - ({*features_of(old)} - {*features_of(new)})
        stated = resources(new.get("gres", ""))
        if old.get("gres") != new.get("gres") or _totals(stated) != _totals(gres[name]):
            gres[name] = stated
    return _Offer(partitions, features, gres)


def _totals(have: Sequence[Resource]) -> Counter[str]:
    totals: Counter[str] = Counter()
    for one in have:
        totals[one.kind] += one.amount
    return +totals


def _stranded(jobs: Sequence[Job], before: _Offer, after: _Offer, gone: set[str], planned: Document) -> Iterator[str]:
    """Find the waiting jobs that could start now and no longer would, or whose GRES Slurm would forget."""
    kinds = {one.kind for have in before.gres.values() for one in have}
    forgotten = kinds - set(value_rules.items(planned.get("GresTypes").lower()))

    @cache
    def is_stranded(job: Job) -> bool:
        job = job._replace(gres=tuple(one for one in job.gres if one.kind in kinds))
        loses_request = any(one.kind in forgotten for one in job.gres)
        return loses_request or (_fits(job, before) and not _fits(job, after))

    for job in jobs:
        if job.is_waiting and gone.isdisjoint(job.named) and is_stranded(job._replace(id="")):
            yield job.id


def _fits(job: Job, offer: _Offer) -> bool:
    wanted = set(re.findall(r"[\w.=:-]+", re.sub(r"\*\d+", "", job.features.replace("(null)", ""))))
    takes_any = bool(re.search(r"[|\[*]", job.features))

    def suits(node: str) -> bool:
        features, have = offer.features.get(node, set()), offer.gres.get(node, ())
        has_gres = all(
            sum(one.amount for one in have if one.kind == asked.kind and asked.type in ("", one.type)) >= asked.amount
            for asked in job.gres
        )
        return has_gres and (bool(wanted & features) if takes_any else wanted <= features)

    def count(nodes: set[str]) -> int:
        return sum(map(suits, nodes.intersection(job.named) if job.named[job.node_count - 1 :] else nodes))

    return any(count(offer.partitions.get(name, set())) >= job.node_count for name in job.partitions)


def _of_resources(found: Document, planned: Document, queue: Queue, before: _Offer, after: _Offer) -> Iterator[str]:
    def of_kind(offer: _Offer, node: str, kind: str) -> list[Resource]:
        return sorted(one for one in offer.gres[node] if one.kind == kind)

    holding = [
        node
        for node in after.gres
        for kind in _totals(queue.in_use.get(node, ()))
        if of_kind(before, node, kind) != of_kind(after, node, kind)
    ]
    if holding:
        yield f"jobs hold GPUs or other GRES of {listed(list(set(holding)))}"
    resized = [
        name
        for name in found.nodes.keys() & planned.nodes.keys()
        if any(found.nodes[name].values.get(key) != planned.nodes[name].values.get(key) for key in _SIZE)
    ]
    if resized and queue.jobs:
        yield f"{listed(resized)} would get another number of CPUs or amount of memory, which needs an empty queue"
