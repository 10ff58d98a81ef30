"""Asks the controller what its jobs hold and wait for, and drains nodes from there, whether they are alive or not."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ..._base import commands
from ..._base.errors import GpufleetError
from ..._base.run import Run
from ..._editors import hostlist
from .. import client, running_rules
from .draft_rules import listed
from .harm_rules import Job, Queue, resources

_ROUND_SECONDS = 20
_REQUESTS = ("tres-per-node", "tres-per-job", "tres-per-socket", "tres-per-task")
_JOB_FIELDS = ("JobID", "State", "NodeList", "ReqNodes", "Partition", "NumNodes", *_REQUESTS, "Feature")


def read(config: str) -> Queue:
    used = _rows(config, "sinfo", ("NodeList", "GresUsed"), "--Node")
    reservations = {}
    for line in client.require(config, "scontrol", "--oneliner", "show", "reservations").splitlines():
        fields = dict(reversed(re.findall(r"(?<!\S)(\w+)=(\S*)", line)))
        if "ReservationName" in fields and not re.search("ALL_NODES|PART_NODES", fields.get("Flags", "")):
            reservations[fields["ReservationName"]] = _names(fields.get("Nodes", ""))
    return Queue(_jobs(config), {node: resources(text) for node, text in used}, reservations)


def _jobs(config: str) -> list[Job]:
    return [_job(*row) for row in _rows(config, "squeue", _JOB_FIELDS)]


def _job(number: str, state: str, nodes: str, named: str, partitions: str, count: str, *requests: str) -> Job:
    per_node, *others, features = requests
    gres = [*resources(per_node), *(one._replace(amount=1) for text in others for one in resources(text))]
    is_waiting = state == "PENDING" or not _names(nodes)
    least = re.match(r"\d+", count)
    return Job(
        id=number,
        is_waiting=is_waiting and state != "COMPLETING",
        nodes=() if is_waiting else _names(nodes),
        named=_names(named),
        partitions=tuple(partitions.split(",")),
        node_count=max(1, int(least[0])) if least else 1,
        gres=tuple(gres),
        features=features,
    )


def _rows(config: str, program: str, fields: Sequence[str], *options: str) -> list[list[str]]:
    layout = ",".join(f"{field}:;" for field in fields)
    rows = []
    for line in client.require(config, program, "--noheader", "--all", *options, f"--Format={layout}").splitlines():
        row = line.strip().removesuffix(";").split(";", len(fields) - 1)
        if len(row) != len(fields):
            raise GpufleetError(
                f"{program} printed a line that gpufleet cannot read, so the jobs are not known and the run stops. The "
                f"line is {line[:200]!r}."
            )
        rows.append([field.strip() for field in row])
    return rows


def _names(text: str) -> tuple[str, ...]:
    return tuple(hostlist.expand(text.replace("(null)", "")))


def time_left(config: str) -> dict[str, dict[str, str]]:
    """Give how long each job may still run, as Slurm words it."""
    return {"by_job": dict(_rows(config, "squeue", ("JobID", "TimeLeft")))}


def drain(run: Run, config: str, nodes: list[str], reason: str) -> dict[str, list[str]]:
    """Drain the nodes, and list those that were not yet. A reason that someone else has given stays."""
    live = client.nodes(config)
    by_reason: dict[str, list[str]] = {}
    for name in (name for name in nodes if name in live):
        present = running_rules.reason_of(live[name])
        # Another drain of ours is taken over, or its end would resume the node.
        wanted = reason if not present or present.startswith(("gpufleet ", "Not responding")) else present
        if "DRAIN" not in live[name]["State"] or wanted != present:
            by_reason.setdefault(wanted, []).append(name)
    for wanted, names in by_reason.items():
        if run.act(f"drain {listed(names)} in Slurm", interrupts=True):
            _update(config, names, "DRAIN", wanted)
    return {"drained": [name for names in by_reason.values() for name in names]}


def wait(run: Run, config: str, nodes: list[str], *, kill: bool, seconds: int) -> dict[str, list[str]]:
    """Wait one round for the nodes' jobs to end."""

    def left() -> list[str]:
        return sorted({job for jobs in Queue(_jobs(config)).jobs_on(nodes).values() for job in jobs})

    if kill and (jobs := left()) and run.act(f"cancel the jobs {', '.join(jobs)}", interrupts=True):
        client.require(config, "scancel", *jobs)
    if left():
        _give_up_on_the_dead(run, config, nodes)
    commands.wait_until(lambda: not left(), min(seconds, _ROUND_SECONDS), 1)
    return {"work": [f"job {job}" for job in left()]}


def _give_up_on_the_dead(run: Run, config: str, nodes: Sequence[str]) -> None:
    """A dead node never reports that a job is over. It is set down once it has no other, so that none is ended."""
    for name, node in client.nodes(config).items():
        flags = set(node["State"].split("+"))
        is_stuck = {"IDLE", "COMPLETING", "NOT_RESPONDING"} <= flags
        if name in nodes and is_stuck and not _has_live_job(config, name) and run.act(f"set {name} down in Slurm"):
            _update(config, [name], "DOWN", running_rules.reason_of(node))


def _has_live_job(config: str, node: str) -> bool:
    return any(state != "COMPLETING" for (state,) in _rows(config, "squeue", ["State"], f"--nodelist={node}"))


def _update(config: str, names: Sequence[str], state: str, reason: str) -> None:
    nodes = hostlist.fold(hostlist.in_order(names))
    client.require(config, "scontrol", "update", f"NodeName={nodes}", f"State={state}", f"Reason={reason}")
