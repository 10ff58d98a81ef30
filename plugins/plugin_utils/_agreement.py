"""Has the hosts of a play agree on their versions, from what each has noted in its first step."""

from __future__ import annotations

import fcntl
import json
from typing import Any

from ..module_utils._packages import agreement_rules
from ..module_utils._packages.agreement_rules import Standing
from . import _notes
from ._step_action import StepAction
from ._summary.account import Kind

Table = dict[str, dict[str, Any]]  # by part and host: the version, and a remark


def take(step: StepAction) -> list[str]:
    """Note the versions of the task's own host, and give the remarks on them."""
    host, notes = step.variables["inventory_hostname"], step.notes
    parts = [part for part, standing in notes.standings.items() if standing.get("offered")]
    table = _table(step, host, parts)
    notes.agreed = {part: table[part][host][0] for part in parts}
    for part, version in notes.agreed.items():  # for the hosts of a later batch
        notes.standings[part] |= {"have": version, "offered": []}
    remarks = [table[part][host][1] for part in parts if table[part][host][1]]
    for remark in remarks:
        step.tell(Kind.NOTICE, remark)
    return remarks


def _table(step: StepAction, host: str, parts: list[str]) -> Table:
    """Have the first host of a task read all notes, and the others its answer. One that it lacks has come later."""
    with _notes.path(f"agreement-{step._task._uuid}").open("a+", encoding="ascii") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        table: Table = json.loads(file.read() or "{}")
        if not all(host in table.get(part, ()) for part in parts):
            table = _agree(step)
            file.truncate(0)
            file.write(json.dumps(table))
            file.flush()
    return table


def _agree(step: StepAction) -> Table:
    standings: dict[str, dict[str, Standing]] = {}
    for host in step.variables["ansible_play_hosts_all"]:
        for part, standing in _notes.load(host, step.in_image).standings.items():
            standings.setdefault(part, {})[str(host)] = Standing(**standing)
    table: Table = {}
    for part, of_hosts in standings.items():
        agreed = agreement_rules.agree(of_hosts)
        remarks = agreement_rules.remarks(part, of_hosts, agreed)
        table[part] = {host: (agreed[host], remarks.get(host)) for host, one in of_hosts.items() if one.offered}
    return table
