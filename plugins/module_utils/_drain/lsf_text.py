"""What LSF's commands print."""

from __future__ import annotations

import re
from typing import NamedTuple

JOB_FORMAT = "jobid jobindex stat time_left delimiter='|'"
_NOT_ON_A_HOST = ("PEND", "PSUSP", "DONE", "EXIT")


class Host(NamedTuple):
    name: str
    status: str
    tasks: int  # running and suspended
    comment: str  # of the last to close or open it

    @property
    def is_closed(self) -> bool:
        return self.status == "closed_Adm"

    @property
    def hides_closing(self) -> bool:
        """Say whether the status stands in the place of closed_Adm, if that should hold too."""
        return self.status in ("unavail", "unreach")

    @property
    def is_silent(self) -> bool:
        return self.hides_closing or self.status == "closed_LIM"

    @property
    def is_out(self) -> bool:
        return self.is_closed or self.is_silent or self.status.startswith("closed_Lock")


def hosts(shown: str) -> list[Host]:
    """Read `bhosts -l`. A host whose status cannot be read is left out."""
    parts, found = re.split(r"^HOST +(\S+) *$", shown, flags=re.M)[1:], []
    for name, body in zip(parts[::2], parts[1::2]):
        table = re.search(r"^(STATUS .*)\n(.*)", body, re.M)
        row = dict(zip(table[1].split(), table[2].split())) if table else {}
        counts = [row.get(column, "") for column in ("RUN", "SSUSP", "USUSP")]
        if all(map(str.isdigit, counts)):
            found.append(Host(name, row["STATUS"], sum(map(int, counts)), _comment(body)))
    return found


def _comment(body: str) -> str:
    """Read the comment. Where locks are listed, each with its own, ours stands for them."""
    if not (found := re.search(r"ADMIN ACTION COMMENTS?:(.*(?:\n.*\S.*)*)", body)):
        return ""
    ours = re.search(r'(?:^|["\s])(gpufleet [\w-]+: [^"\n]*)', found[1].partition("\n")[2])
    return ours[1].strip() if ours else " ".join(found[1].split()).strip('"')


def jobs(shown: str) -> dict[str, int | None] | None:
    """Read `bjobs -o JOB_FORMAT` into each job's seconds left, or None where a line is not understood."""
    found: dict[str, int | None] = {}
    for line in filter(str.strip, shown.splitlines()):
        if says_no_jobs(line):
            continue
        if not (row := re.fullmatch(r"(\d+)\|(\d*|-)\|(\w+)\|(.*)", line.strip())):
            return None
        number, index, state, left = row.groups()
        limit = re.fullmatch(r"(\d+):(\d+) +L", left.strip())  # in whole minutes; E would be the user's estimate
        seconds = (int(limit[1]) * 60 + int(limit[2]) + 1) * 60 if limit and state == "RUN" else None
        if state not in _NOT_ON_A_HOST:
            found[number if index in ("", "-", "0") else f"{number}[{index}]"] = seconds
    return found


def says_no_jobs(said: str) -> bool:
    return bool(re.fullmatch(r"No (?:unfinished |matching )?job found.*", said.strip()))


def only_ended(said: str) -> bool:
    """Say whether bkill has failed only for jobs that have ended meanwhile."""
    lines = said.strip().splitlines()
    return bool(lines) and all(re.search("already finished|No matching job|being terminated", line) for line in lines)
