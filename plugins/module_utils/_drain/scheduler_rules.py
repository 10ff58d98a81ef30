"""What any scheduler says of a node, and the reason that marks a drain as ours."""

from __future__ import annotations

import re
from typing import NamedTuple

UNLISTED = "(not listed)"  # the id of work that a scheduler counts, and does not name


class Job(NamedTuple):
    id: str
    ends_at: int | None = None  # the epoch time of its limit, or None where that is unknown or unlimited


class Absence(NamedTuple):
    """A node that takes no new work."""

    node: str  # as the scheduler names it
    scheduler: str
    purpose: str  # ours, or empty where someone else took it out, or it is down
    reason: str


def purpose_of(reason: str) -> str:
    """Read from a reason or a comment which of our purposes took the node out."""
    return found[1] if (found := re.match(r"gpufleet ([\w-]+): ", reason)) else ""


def plain_reason(purpose: str, why: str, limit: int = 200) -> str:
    """Word a reason that marks the drain as ours, with no character that a scheduler or a script would act on."""
    words = re.sub(r"[^A-Za-z0-9.,:/_+-]+", " ", why)
    return f"gpufleet {purpose}: {words.strip() or 'drained'}"[:limit].rstrip()
