"""IBM Spectrum LSF. The host is closed, with a comment that marks it as ours."""

from __future__ import annotations

import time
from collections.abc import Mapping
from functools import cached_property

from .._base import printable
from .._base.run import Run
from . import by_daemon, lsf_text
from .lsf_text import Host
from .scheduler_rules import UNLISTED, Absence, Job, plain_reason, purpose_of


class Lsf(by_daemon.ByDaemon):
    title, daemon, chief_program = "LSF", "sbatchd", "bhosts"
    variables = "LSF_(?:ENV|SERVER|BIN|LIB)DIR|EGO_CONFDIR"
    rights = "LSF has to take root for an administrator, which from 10.1.0.10 needs LSF_ROOT_USER=Y in lsf.conf."

    @classmethod
    def _folders(cls, environment: Mapping[str, str]) -> list[str]:
        return [environment.get("LSF_BINDIR", "")]

    @cached_property
    def node(self) -> str:
        return self._own().name

    def _hosts(self, *names: str) -> list[Host]:
        if not (hosts := lsf_text.hosts(self._ask("bhosts", "-l", *names))):
            raise self._doubt("`bhosts -l` shows no host.")
        return hosts

    def _own(self) -> Host:
        """Let LSF resolve the name, since it has a hosts file of its own."""
        if len(hosts := self._hosts(by_daemon.host_name())) != 1:
            raise self._doubt(f"{by_daemon.host_name()} stands for {len(hosts)} hosts.")
        return hosts[0]

    def absence(self) -> Absence | None:
        return _absence(self._own())

    def absences(self) -> list[Absence]:
        return [one for host in self._hosts() if (one := _absence(host))]

    def jobs(self) -> list[Job]:
        argv = ("bjobs", "-u", "all", "-m", self.node, "-noheader", "-o", lsf_text.JOB_FORMAT)
        if not (result := self._run(*argv)).ok and not lsf_text.says_no_jobs(result.tail()):
            raise self._failure(argv[:5], result)
        if (left := lsf_text.jobs(result.stdout)) is None:
            raise self._doubt(f"bjobs printed what is no list of jobs: {printable.line(result.stdout, 200)}.")
        if not left:  # which the host's own count has to confirm, as a site may hide users' jobs
            return [Job(UNLISTED)] if self._own().tasks else []
        return [Job(job, None if seconds is None else int(time.time()) + seconds) for job, seconds in left.items()]

    def drain(self, run: Run, purpose: str, why: str) -> None:
        host, wanted = self._own(), plain_reason(purpose, why)
        is_ours = _purpose(host) == purpose
        if host.hides_closing and not is_ours:
            raise self._doubt(f"{host.name} is {host.status}, which hides whether someone else has closed it.")
        if host.hides_closing or (host.is_closed and (not is_ours or host.comment == wanted)):
            return
        if run.act(f"drain {host.name} in LSF ({wanted})", interrupts=True):
            self._keep(purpose, wanted, {})
            self._ask("badmin", "hclose", "-C", wanted, host.name)
            if _purpose(closed := self._own()) != purpose:
                raise self._doubt(f"{host.name} is {closed.status} without gpufleet's comment, after it was closed.")

    def kill(self, run: Run) -> None:
        running = [job.id for job in self.jobs() if job.id != UNLISTED]
        if running and run.act(f"cancel in LSF the jobs {', '.join(running)}", interrupts=True):
            result = self._run("bkill", *running)
            if not result.ok and not lsf_text.only_ended(result.stdout + result.stderr):
                raise self._failure(("bkill",), result)

    def _is_held(self, purpose: str) -> bool:
        return _purpose(self._own()) == purpose

    def _silence(self) -> str:
        return f"LSF has it as {host.status}." if (host := self._own()).is_silent else ""

    def _give_back(self, purpose: str) -> None:
        # With a comment, so that ours is not the one that a later closing shows.
        self._ask("badmin", "hopen", "-C", f"opened by gpufleet after its {purpose}", self.node)


def _purpose(host: Host) -> str:
    return purpose_of(host.comment) if host.is_closed or host.hides_closing else ""


def _absence(host: Host) -> Absence | None:
    reason = host.comment if host.comment and (host.is_closed or _purpose(host)) else host.status
    return Absence(host.name, Lsf.title, _purpose(host), reason) if host.is_out else None
