"""What a scheduler has to do for one node. Each method gives what it has seen, or raises where it cannot tell."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from typing import NamedTuple

from .._base.run import Run


class Job(NamedTuple):
    id: str
    ends_at: int | None = None  # the epoch time of its limit, or None where that is unknown or unlimited


class Absence(NamedTuple):
    """A node that takes no new work."""

    node: str  # as the scheduler names it
    scheduler: str
    purpose: str  # ours, or empty where someone else took it out, or it is down
    reason: str


class Scheduler(ABC):
    """A scheduler, as one of its nodes reaches it."""

    title: str
    node: str

    @abstractmethod
    def absence(self) -> Absence | None:
        """Say why this node is out of service, if it is."""

    @abstractmethod
    def absences(self) -> list[Absence]:
        """List the nodes of the whole cluster that are out of service."""

    @abstractmethod
    def jobs(self) -> list[Job]:
        """List the jobs with any part on this node."""

    @abstractmethod
    def drain(self, run: Run, purpose: str, why: str) -> None:
        """Let no more jobs in. What someone else has taken out stays theirs."""

    @abstractmethod
    def kill(self, run: Run) -> None:
        """Cancel the node's jobs."""

    @abstractmethod
    def resume(self, run: Run, purpose: str) -> None:
        """Undo our own drain for `purpose`, once the node's daemon answers."""


def purpose_of(reason: str) -> str:
    """Read from a reason or a comment which of our purposes took the node out."""
    return found[1] if (found := re.match(r"gpufleet ([\w-]+): ", reason)) else ""
