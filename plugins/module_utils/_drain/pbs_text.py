"""What the commands of PBS Professional and OpenPBS print."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from . import time_text

_SILENT = frozenset({"down", "state-unknown", "Stale", "unresolvable", "initializing"})


class Vnode(NamedTuple):
    name: str
    mom: str  # the host of its daemon
    port: str
    states: frozenset[str]
    comment: str
    jobs: list[str]

    @property
    def is_offline(self) -> bool:
        return "offline" in self.states

    @property
    def is_silent(self) -> bool:
        return bool(self.states & _SILENT)

    @property
    def is_out(self) -> bool:
        return self.is_offline or self.is_silent or "maintenance" in self.states


class Job(NamedTuple):
    vnodes: list[str]
    seconds_left: int | None


def vnodes(shown: str) -> list[Vnode]:
    """Read `pbsnodes -av`. A job is there once for each processor, as ID/NUMBER."""
    found = []
    for name, values in _blocks(shown, r"^(\S+)$"):
        listed = re.split(r"[,\s]+", f"{values.get('jobs', '')},{values.get('maintenance_jobs', '')}")
        ids = list(dict.fromkeys(one.partition("/")[0] for one in listed if one))
        if "state" in values:
            states, comment = frozenset(values["state"].split(",")), values.get("comment", "")
            found.append(Vnode(name, values.get("Mom", name), values.get("Port", ""), states, comment, ids))
    return found


def by_host(found: Sequence[Vnode]) -> dict[str, list[Vnode]]:
    """Group the vnodes of each daemon, under the name of the first, which stands for the host."""
    groups: dict[tuple[str, str], list[Vnode]] = {}
    for vnode in found:
        groups.setdefault((vnode.mom, vnode.port), []).append(vnode)
    return {group[0].name: group for group in groups.values()}


def hosts_called(hosts: Mapping[str, Sequence[Vnode]], names: Sequence[str]) -> list[str]:
    """Find the hosts that the first fitting name means. A whole name goes before one without its domain."""
    for name in names:
        for form in (str.lower, _without_domain):
            fitting = [
                host
                for host, group in hosts.items()
                if form(name) in {form(known) for vnode in group for known in (vnode.name, vnode.mom)}
            ]
            if fitting:
                return fitting
    return []


def _without_domain(name: str) -> str:
    return name if re.fullmatch(r"[\d.]+", name) else name.lower().partition(".")[0]


def jobs(shown: str) -> dict[str, Job]:
    """Read `qstat -f`, which goes on with a long value after a tab."""
    found = {}
    for name, values in _blocks(shown.replace("\n\t", ""), r"^Job Id: (\S+)$"):
        limit = time_text.seconds(values.get("Resource_List.walltime", ""))
        used = time_text.seconds(values.get("resources_used.walltime", "")) or 0
        has_end = limit is not None and values.get("job_state") not in ("S", "U")
        places = re.findall(r"(?:^|\+)\(?([^:+()]+)", values.get("exec_vnode", ""))
        found[name] = Job(places, max(0, (limit or 0) - used) if has_end else None)
    return found


def only_ended(complaints: str) -> bool:
    """Say whether a command has failed only for jobs that have ended meanwhile."""
    lines = complaints.strip().splitlines()
    return bool(lines) and all(re.search("Unknown Job Id|Job has finished", line) for line in lines)


def quoted(comment: str) -> str:
    """Quote a value for qmgr, which has no escapes."""
    return f"'{comment}'" if '"' in comment and "'" not in comment else '"{}"'.format(comment.replace('"', "'"))


def _blocks(shown: str, heading: str) -> list[tuple[str, dict[str, str]]]:
    parts = re.split(heading, shown, flags=re.M)[1:]
    return [(name, dict(re.findall(r"^ +(\S+) = (.*)$", body, re.M))) for name, body in zip(parts[::2], parts[1::2])]
