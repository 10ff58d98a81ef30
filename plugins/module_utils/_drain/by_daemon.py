"""What PBS, LSF and Grid Engine share: the node's daemon tells where their commands are, and which cluster is meant."""

from __future__ import annotations

import os
import re
import socket
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar, TypeVar

from .._base import commands, files, printable
from .._base.errors import GpufleetError
from .._base.run import Run
from .._system import processes, sysfs
from . import holds
from .scheduler import RETURN_SECONDS, Scheduler

_SECONDS = 60
Some = TypeVar("Some", bound="ByDaemon")


def host_name() -> str:
    return socket.gethostname()


class ByDaemon(Scheduler):
    daemon: ClassVar[str]
    chief_program: ClassVar[str]  # its folder has the other commands too
    variables: ClassVar[str]  # a pattern for those of the daemon's environment that its commands need
    rights: ClassVar[str]  # what root on a node needs, as a remedy

    def __init__(self, programs: str, environment: Mapping[str, str]) -> None:
        self._programs, self._environment = programs, dict(environment)

    @classmethod
    def find(cls: type[Some]) -> Some | None:
        """Find the scheduler by its daemon, or by our note of a drain while that does not run."""
        if not (running := processes.named(cls.daemon)):
            return cls(hold.programs, hold.environment) if (hold := holds.of(cls.title)) else None
        # Root is about to run what this process names, and any user can give a process that name.
        if not (trusted := list(filter(_is_roots, running))):
            raise cls._doubt(f"no {cls.daemon} here was started by root.")
        environment = cls._environment_of(trusted[0])
        if any(cls._environment_of(other) != environment for other in trusted):
            raise cls._doubt(f"several {cls.daemon} run here, with different settings.")
        beside = os.path.dirname(trusted[0].executable)
        path = (trusted[0].environment or {}).get("PATH", "").split(":")
        folders = [*cls._folders(environment), f"{os.path.dirname(beside)}/bin", beside, *path]
        for folder in filter(os.path.isabs, folders):
            if os.path.isfile(f"{folder}/{cls.chief_program}"):
                return cls(folder, environment)
        raise cls._doubt(f"{cls.chief_program} is neither with {trusted[0].executable} nor on its PATH.")

    @classmethod
    def _environment_of(cls, process: processes.Process) -> dict[str, str]:
        wanted = re.compile(f"{cls.variables}|LD_LIBRARY_PATH")
        return {name: value for name, value in (process.environment or {}).items() if wanted.fullmatch(name)}

    @classmethod
    def _folders(cls, environment: Mapping[str, str]) -> list[str]:
        """List where the daemon's own settings have the commands."""
        return []

    def resume(self, run: Run, purpose: str) -> None:
        if run.check_mode:
            if self._is_held(purpose):
                run.act(f"resume {self.node} in {self.title}")
            return
        self._await_daemon(purpose)
        if self._is_held(purpose):
            run.act(f"resume {self.node} in {self.title}")
            self._give_back(purpose)
            if self._is_held(purpose):
                raise GpufleetError(
                    f"{self.title} still has {self.node} out of service, after it was resumed. Put the node back into "
                    "service yourself."
                )
        self._tidy(run, purpose)
        holds.drop(self.title, purpose)

    def _await_daemon(self, purpose: str) -> None:
        """Wait for the daemon, if there is anything to resume. After a boot even the commands may be missing yet."""
        trouble = ""

        def is_ready() -> bool:
            nonlocal trouble
            try:
                if not self._is_held(purpose):
                    return True
                trouble = self._silence() if processes.named(self.daemon) else f"{self.daemon} does not run."
            except GpufleetError as error:
                trouble = str(error)
            return not trouble

        if not commands.wait_until(is_ready, RETURN_SECONDS, 2):
            raise GpufleetError(
                f"The node stays out of service in {self.title}. Start {self.daemon}, see that it reaches its cluster, "
                f"and run again. After {RETURN_SECONDS} s: {trouble}"
            )

    @abstractmethod
    def _is_held(self, purpose: str) -> bool:
        """Say whether any of the node is out of service by our drain for `purpose`."""

    @abstractmethod
    def _silence(self) -> str:
        """Say how the cluster has the node, if its daemon does not answer there."""

    @abstractmethod
    def _give_back(self, purpose: str) -> None:
        """Put back what we hold."""

    def _tidy(self, run: Run, purpose: str) -> None:
        """Take away the marks of a drain that is over, whoever has ended it."""

    def _keep(self, purpose: str, reason: str, parts: Mapping[str, str]) -> None:
        holds.keep(holds.Hold(self.title, purpose, reason, dict(parts), self._programs, self._environment))

    def _held_parts(self, purpose: str) -> dict[str, str]:
        return hold.parts if (hold := holds.of(self.title, purpose)) else {}

    def _run(self, *argv: str) -> commands.Result:
        # From /, since some of them read defaults from the working directory.
        return commands.run([f"{self._programs}/{argv[0]}", *argv[1:]], _SECONDS, self._environment, "/")

    def _ask(self, *argv: str) -> str:
        if not (result := self._run(*argv)).ok:
            raise self._failure(argv, result)
        return result.stdout

    def _failure(self, argv: Sequence[str], result: commands.Result) -> GpufleetError:
        said = printable.line(result.tail(5), 300).rstrip(".") or f"exit status {result.status}"
        rights = f" {self.rights}" if re.search(r"(?i)denied|unauthori|permission|privileg|must be", said) else ""
        return self._doubt(f"`{' '.join(argv)}` failed: {said}.{rights}")

    @classmethod
    def _doubt(cls, cause: str) -> GpufleetError:
        gone = ""
        if not processes.named(cls.daemon):
            gone = f" If the node has left {cls.title} for good, delete {holds.PATH}."
        return GpufleetError(
            f"{cls.title} ({cls.daemon}) schedules this node, and this run cannot ask or drain it there: {cause} Mend "
            "that, or give commands of your own in gpufleet_scheduler_drain. Or drain the node yourself, wait for its "
            f"jobs, and set gpufleet_drained_by_site.{gone}"
        )


def _is_roots(process: processes.Process) -> bool:
    """Go by the real user, since sge_execd takes on its administrator's as the effective one."""
    return bool(re.search(r"^Uid:\s+0\s", files.peek(sysfs.at(f"/proc/{process.pid}/status")), re.M))
