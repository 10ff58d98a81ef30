"""The site's own commands: what their arguments become, and what their answers mean."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from .._base import printable
from .scheduler_rules import UNLISTED, Job


def filled(argv: Sequence[str], values: Mapping[str, str]) -> list[str]:
    """Put the values into their placeholders. Other braces are the command's own."""
    return [re.sub(r"\{(\w+)\}", lambda found: values.get(found[1], found[0]), word) for word in argv]


def jobs(said: str) -> list[Job] | None:
    """Read `idle`, or lines of `busy [JOB [EPOCH TIME]]`. Anything else gives None."""
    rows = [line.split() for line in said.removeprefix("\ufeff").splitlines() if line.strip()]
    if rows == [["idle"]]:
        return []
    if not rows or any(row[0] != "busy" for row in rows):
        return None
    return [_job(row[1:]) for row in rows]


def _job(words: Sequence[str]) -> Job:
    if len(words) == 2 and re.fullmatch(r"[0-9]{9,11}", words[1]):
        return Job(printable.line(words[0], 80), int(words[1]))
    return Job(printable.line(" ".join(words), 80) or UNLISTED)


def says_already(said: str) -> bool:
    return any(line.strip() == "already" for line in said.removeprefix("\ufeff").splitlines())
