"""What a scheduler has to do for one node. Each method gives what it has seen, or raises where it cannot tell."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import ClassVar

from .._base.run import Run
from .scheduler_rules import Absence, Job

RETURN_SECONDS = 180  # for a node's daemon to answer, before it is resumed


class Scheduler(ABC):
    """A scheduler, as one of its nodes reaches it."""

    title: ClassVar[str]

    @property
    @abstractmethod
    def node(self) -> str:
        """This node's name there."""

    def job_label(self, job: Job) -> str:
        return f"{self.title} job {job.id}"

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
