"""The doctor's check of apt's sources."""

from __future__ import annotations

import platform
from typing import NamedTuple

from .._system.check_rules import WARNING, Absent, Check, Finding, Judgement, Probe
from .._system.seen_rules import Seen
from . import apt


class Sources(NamedTuple):
    keys: dict[str, dict[str, str]]  # for each repository: its keys, each with the first line that names it


def _look_at_sources(seen: Seen) -> Sources | None:
    if not apt.source_files():
        return None
    architecture = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), "")
    found = Sources({})
    for path, source in apt.sources():
        for place in source.locations:
            keys = found.keys.setdefault(place.replace("$(ARCH)", architecture), {})
            keys.setdefault(source.signed_by or "", f"{path}, line {source.line}")
    return found


def _judge_sources(seen: Seen) -> Judgement:
    if not seen.get(Sources):
        yield Absent()
        return
    for place, keys in seen[Sources].keys.items():
        if len(keys) > 1 and ("nvidia" in place or "/cuda/" in place):
            summary = f"apt has {place} with two keys, which can make it refuse all work"
            evidence = [f"{line} has {f'signed-by {key}' if key else 'no signed-by'}" for key, line in keys.items()]
            fix = "Remove the older entry. site.yml comments it out."
            yield Finding("sources.duplicate", WARNING, summary, evidence, fix)


CHECKS = (
    Check(
        "sources",
        _judge_sources,
        faults=["duplicate"],
        probes=[Probe(_look_at_sources, Sources, "reading apt's sources")],
        if_hung=WARNING,
        gates=False,  # since it stops no job
    ),
)
