"""Measures NCCL's all-reduce with nccl-tests. Both ends run this, in step.

The nodes are drained and have no SSH between them. So the leader's mpirun gets an agent in place of ssh, which only
notes the command for Open MPI's daemon. That goes over the line, and the partner runs it.
"""

from __future__ import annotations

import os
import pwd
import shutil
from contextlib import ExitStack
from typing import Any

from ..._base import commands, files, shapes
from ..._base.errors import GpufleetError
from ..._system.own_names import ACCEPTANCE_FOLDER
from ..child import Child
from ..pair_plan_rules import PairPlan
from . import nccl_text, together
from .bout_rules import MEASURED, UNRUN, Result, Round
from .line import Line
from .nccl_text import Side

FOLDER = f"{ACCEPTANCE_FOLDER}/mpi"
_LONGEST_LOG = 16 << 20


def as_user(plan: PairPlan, variables: dict[str, str] | None = None) -> dict[str, Any]:
    """Give the options for a child that runs as the site's account. Open MPI's ports take orders from anyone."""
    try:
        account = pwd.getpwnam(plan.user)
    except KeyError:
        raise GpufleetError(
            f"There is no account {plan.user!r}. Set gpufleet_accept_nccl_user to an account of this host."
        ) from None
    path = f"{os.path.dirname(plan.mpirun)}:{commands.search_path()}".lstrip(":")
    basics = {"PATH": path, "HOME": FOLDER, "TMPDIR": FOLDER, "SHELL": "/bin/bash", "LC_ALL": "C"}
    groups = os.getgrouplist(plan.user, account.pw_gid)
    environment = {**basics, **(variables or {}), **plan.environment}
    return {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": groups, "env": environment}


def measure(orders: Round, line: Line, own: Side, *, needs_rdma: bool) -> Result:
    plan, bout = orders.plan, line.bout
    other: Side = shapes.load(Side, line.swap(own))
    agent, script, log = (f"{FOLDER}/{name}" for name in ("agent", "rank", "nccl.log"))
    options = as_user(plan, nccl_text.launcher_variables(agent, (own, other)))
    with ExitStack() as stack:
        os.mkdir(FOLDER, 0o700)
        stack.callback(shutil.rmtree, FOLDER, ignore_errors=True)
        files.replace(agent, nccl_text.AGENT.encode(), 0o644)
        files.replace(script, nccl_text.rank_script(own, log).encode(), 0o644)
        os.chown(FOLDER, options["user"], options["group"])
        if bout.leads:
            running = Child(nccl_text.command(plan.mpirun, other.place.address, script), **options)
            stack.callback(running.end_session)
            running.follow(bout.seconds, until=lambda: os.path.exists(f"{agent}.command"))
            if not (daemon := _read(f"{agent}.command")):
                lines = together.last_lines(orders.host, running.end().output)
                line.swap(refusal := Result(UNRUN, gist="mpirun did not get it started", lines=lines))
                return refusal
            line.swap(daemon)
        elif isinstance(order := line.swap(None), str):
            running = Child(["sh", "-c", order], **options)
            stack.callback(running.end_session)
        else:
            return Result(**order)
        ours, theirs = together.finish(line, running)
        text = _read(log)
    warnings = "\n".join(row for row in text.splitlines() if " NCCL WARN " in row or "No device found" in row)
    told = [nccl_text.network(text), together.last_lines(orders.host, f"{ours.output}\n{warnings}")]
    ends = [(orders.host, ours, *told), (bout.partner, theirs, *line.swap(told))]
    hosts, endings, networks, shown = zip(*(ends if bout.leads else reversed(ends)))
    status, output = endings[0]
    used = dict(zip(hosts, networks))
    result = nccl_text.judge(status, output, own.gpus + other.gpus, used, bout.seconds, needs_rdma=needs_rdma)
    return result if result.status == MEASURED else result._replace(lines=[*shown[0], *shown[1]])


def _read(path: str) -> str:
    """Read a file of the account's, and nothing that it has linked there."""
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            return (file.read(_LONGEST_LOG) or b"").decode(errors="replace")
    except OSError:
        return ""
