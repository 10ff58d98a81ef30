"""Gives a node the Slurm feature of its driver. It is set with scontrol, since slurm.conf would need a reconfigure."""

from __future__ import annotations

import re

from .._base.errors import GpufleetError
from .._base.run import Run
from .._drain.api import slurm
from .._slurm.api import client
from .._system import hardware
from . import feature_rules
from .feature_rules import Member, WaitingJob

_TAKES_JOBS = re.compile(r"(idle|mixed|allocated|completing|planned|reserved)[^*]*")


def present() -> str:
    """Name the feature of ours that the node has, if any."""
    if not (found := slurm.find()):
        return ""
    return next(iter(feature_rules.ours(client.node(found.config, found.node).get("AvailableFeatures", ""))), "")


def label(run: Run) -> None:
    """Make the node's feature name the driver that is loaded."""
    if not (found := slurm.find()):
        return
    version = hardware.loaded_version()
    arguments = feature_rules.update(client.node(found.config, found.node), version)
    what = f"the Slurm feature {feature_rules.PREFIX}{version}" if version else "no Slurm feature for a driver"
    if arguments and run.act(f"give {found.node} {what}"):
        client.require(found.config, "scontrol", "update", f"NodeName={found.node}", *arguments)


def wanted_by() -> list[str]:
    """List the waiting jobs that could no longer start if this node lost its feature."""
    if not (found := slurm.find()) or not (feature := present()):
        return []
    rows = _rows(found.config, "squeue", "--states=pending", "--format=%i %D %P %f")
    jobs = [WaitingJob(job, _count(count), names.split(","), asked) for job, count, names, asked in rows]
    if not (bound := feature_rules.bound_to(feature, jobs)):
        return []
    rows = _rows(found.config, "sinfo", "--Node", "--format=%N %R %T %f")
    members = [Member(name, part, bool(_TAKES_JOBS.fullmatch(state)), has) for name, part, state, has in rows]
    return [f"job {job}" for job in feature_rules.stranded(found.node, feature, bound, members)]


def _rows(config: str, program: str, *arguments: str) -> list[list[str]]:
    shown = client.require(config, program, "--noheader", "--all", *arguments)
    rows = [line.split(None, 3) for line in shown.splitlines() if line.strip()]
    if strange := [row for row in rows if len(row) != 4]:
        raise GpufleetError(
            f"{program} has printed {' '.join(strange[0])!r}, so it is not known which jobs wait for this node's "
            "driver. Unset any SQUEUE_* and SINFO_* variables in root's environment, and run again."
        )
    return rows


def _count(text: str) -> int:
    """Read the fewest nodes that a job takes, as from 4, 2-8 or 1K."""
    found = re.match(r"(\d+)(K?)", text)
    return int(found[1]) * (1024 if found[2] else 1) if found else 1
