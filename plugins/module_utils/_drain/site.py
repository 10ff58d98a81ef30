"""The site's own commands, for any scheduler. Only the node's note says that a drain is ours."""

from __future__ import annotations

from .._base import commands, printable
from .._base.errors import GpufleetError
from .._base.run import Run
from .._system.settings import SharedSettings
from . import by_daemon, holds, site_text
from .scheduler import RETURN_SECONDS, Scheduler
from .scheduler_rules import Absence, Job, plain_reason

_NEEDED = ("drain", "busy", "resume")


def _variable(verb: str) -> str:
    return f"gpufleet_scheduler_{verb}"


class Site(Scheduler):
    title = "the site's scheduler"

    def __init__(self, shared: SharedSettings) -> None:
        self._commands = {
            "drain": shared.scheduler_drain,
            "busy": shared.scheduler_busy,
            "resume": shared.scheduler_resume,
            "kill": shared.scheduler_kill,
        }
        self._seconds = shared.scheduler_timeout
        if missing := [_variable(verb) for verb in _NEEDED if not self._commands[verb]]:
            raise GpufleetError(
                f"Set {' and '.join(missing)} too. The site's commands for drain, busy and resume go together."
            )
        if shared.drain_kill and not shared.scheduler_kill:
            raise GpufleetError(f"gpufleet_drain_kill needs {_variable('kill')}, beside the site's other commands.")
        if self._seconds < 1:
            raise GpufleetError(f"{_variable('timeout')} is {self._seconds}. Set it to 1 or more.")

    @property
    def node(self) -> str:
        return by_daemon.host_name().partition(".")[0]

    def job_label(self, job: Job) -> str:
        return f"job {job.id}"

    def absence(self) -> Absence | None:
        hold = holds.of(self.title)
        return Absence(self.node, self.title, hold.purpose, hold.reason) if hold else None

    def absences(self) -> list[Absence]:
        """List only this node, as the commands know of no other."""
        return [one] if (one := self.absence()) else []

    def jobs(self) -> list[Job]:
        self._require_programs()
        said = self._run("busy")
        if (found := site_text.jobs(said)) is None:
            raise GpufleetError(
                f"It is not known whether this node has jobs. {_variable('busy')} has to print idle, or lines that "
                f"start with busy. It printed: {printable.line(said, 200) or 'nothing'}"
            )
        return found

    def _require_programs(self) -> None:
        """Find a mistake in any of the commands before the node is drained."""
        for verb, argv in self._commands.items():
            if argv and not commands.which(argv[0]):
                remedy = "Give it as a list, with one entry for each argument" if " " in argv[0] else "Give its path"
                raise GpufleetError(f"{_variable(verb)} names {argv[0]!r}, which is no program here. {remedy}.")

    def drain(self, run: Run, purpose: str, why: str) -> None:
        self._require_programs()
        reason = plain_reason(purpose, why)
        if hold := holds.of(self.title):
            # Again, since someone may have resumed it by hand. Another purpose's stays that one's.
            if not run.check_mode:
                holds.keep(hold := hold._replace(reason=reason) if hold.purpose == purpose else hold)
                self._run("drain", hold.reason)
            return
        if not run.act(f"drain {self.node} with {_variable('drain')} ({reason})", interrupts=True):
            return
        holds.keep(holds.Hold(self.title, purpose, reason, {}, "", {}))
        try:
            said = self._run("drain", reason)
        except GpufleetError as error:
            holds.drop(self.title, purpose)  # or the resume might undo someone else's drain
            raise GpufleetError(
                f"{error} If the command has drained the node all the same, resume the node yourself."
            ) from error
        if site_text.says_already(said):
            holds.drop(self.title, purpose)
            run.warnings.append(f"{self.node} was out of service already, and stays so until you resume it.")

    def kill(self, run: Run) -> None:
        running = [job.id for job in self.jobs()]
        if running and run.act(f"cancel with {_variable('kill')} the jobs {', '.join(running)}", interrupts=True):
            self._run("kill")

    def resume(self, run: Run, purpose: str) -> None:
        if not (holds.of(self.title, purpose) and run.act(f"resume {self.node} with {_variable('resume')}")):
            return
        trouble = ""

        def answers() -> bool:
            nonlocal trouble
            try:
                self.jobs()
            except GpufleetError as error:
                trouble = str(error)
                return False
            return True

        if not commands.wait_until(answers, RETURN_SECONDS, 2):
            raise GpufleetError(
                f"The node stays drained, because {_variable('busy')} gave no usable answer within {RETURN_SECONDS} s. "
                f"{trouble}"
            )
        self._run("resume")
        holds.drop(self.title, purpose)

    def _run(self, verb: str, reason: str = "") -> str:
        argv = site_text.filled(self._commands[verb], {"node": self.node, "reason": reason})
        if not (result := commands.run(argv, self._seconds, cwd="/")).ok:
            said = printable.line(result.tail(5), 300).rstrip(".") or "it printed nothing"
            remedy = f"Raise {_variable('timeout')}, or mend" if result.status == commands.TIMED_OUT else "Mend"
            raise GpufleetError(
                f"{_variable(verb)} failed with the exit status {result.status}: {said}. {remedy} the command, and run "
                "again."
            )
        return result.stdout
