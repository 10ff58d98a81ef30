"""Grid Engine. The host's queue instances are disabled.

It keeps no reason for that. So the node notes which of them we took out, and an empty host group tells other nodes.
"""

from __future__ import annotations

import glob
import tempfile
from collections.abc import Mapping, Sequence
from functools import cached_property

from .._base import printable
from .._base.run import Run
from . import by_daemon, grid_engine_text, holds
from .grid_engine_text import Queue
from .scheduler_rules import UNLISTED, Absence, Job, plain_reason, purpose_of


class GridEngine(by_daemon.ByDaemon):
    title, daemon, chief_program = "Grid Engine", "sge_execd", "qmod"
    variables = "SGE_(?:ROOT|CELL|CLUSTER_NAME|QMASTER_PORT|EXECD_PORT)"
    rights = "This node has to be an administrative host (`qconf -ah NODE`), and root a manager (`qconf -am root`)."

    @classmethod
    def _folders(cls, environment: Mapping[str, str]) -> list[str]:
        """Take the one folder under SGE_ROOT. Of several, for other processors, the daemon's own is the right one."""
        folders = glob.glob(f"{glob.escape(top)}/bin/*/") if (top := environment.get("SGE_ROOT")) else []
        return [folders[0].rstrip("/")] if len(folders) == 1 else []

    @cached_property
    def node(self) -> str:
        return self._own()[0].host

    def _hosts(self, *choice: str) -> dict[str, list[Queue]]:
        """Ask qhost for the queues, since the site's file of defaults for qstat may hide some."""
        if not (hosts := grid_engine_text.hosts(self._ask("qhost", "-q", "-xml", *choice))):
            raise self._doubt(f"`{' '.join(('qhost', '-q', *choice))}` shows no queue.")
        return hosts

    def _own(self) -> list[Queue]:
        """Let Grid Engine resolve the name, since it has aliases of its own."""
        if len(hosts := self._hosts("-h", by_daemon.host_name())) != 1:
            raise self._doubt(f"{by_daemon.host_name()} stands for {len(hosts)} hosts.")
        return next(iter(hosts.values()))

    def absence(self) -> Absence | None:
        self._groups()  # which like qmod needs an administrative host, so that a preview finds the lack
        queues = self._own()
        disabled = {one.name for one in queues if one.is_disabled}
        ours = (one.reason for one in holds.load() if one.scheduler == self.title and disabled & one.parts.keys())
        return _absence(queues, next(ours, ""))

    def absences(self) -> list[Absence]:
        marked = grid_engine_text.purposes(self._groups())
        reasons = {host: plain_reason(purpose, "") for host, purpose in marked.items()}
        return [one for host, queues in self._hosts().items() if (one := _absence(queues, reasons.get(host, "")))]

    def _groups(self) -> list[str]:
        result = self._run("qconf", "-shgrpl")
        if not result.ok and "no host group" not in result.tail():
            raise self._failure(("qconf", "-shgrpl"), result)
        return result.stdout.split()

    def jobs(self) -> list[Job]:
        choice = ("-u", "*", "-s", "rs", "-q", f"*@{self.node}")
        shown = self._ask("qstat", "-f", "-xml", "-r", "-F", "h_rt", *choice)
        if (found := grid_engine_text.jobs(shown, self.node)) is None:
            raise self._doubt(f"qstat printed no list of jobs: {printable.line(shown, 200) or 'nothing'}.")
        if not found and any(queue.used_slots for queue in self._own()):
            return [Job(UNLISTED)]
        return found

    def drain(self, run: Run, purpose: str, why: str) -> None:
        groups = self._groups()
        due, reason = [one.name for one in self._own() if not one.is_disabled], plain_reason(purpose, why)
        text = f"drain {self.node} in Grid Engine, by disabling its queues: {', '.join(due)}"
        if due and run.act(text, interrupts=True):
            self._keep(purpose, reason, {**self._held_parts(purpose), **dict.fromkeys(due, "")})
            self._switch("-d", due)
            if left := [one.name for one in self._own() if not one.is_disabled]:
                raise self._doubt(f"{', '.join(left)} is still enabled on {self.node}, after it was disabled.")
        if not run.check_mode and self._is_held(purpose):
            self._keep(purpose, reason, self._held_parts(purpose))
            if (group := grid_engine_text.mark(purpose, self.node)) not in groups:
                self._make_group(run, group)

    def _switch(self, flag: str, names: Sequence[str]) -> None:
        self._ask("qmod", flag, ",".join(f"{name}@{self.node}" for name in names))

    def _make_group(self, run: Run, group: str) -> None:
        with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
            file.write(f"group_name {group}\nhostlist NONE\n")
            file.flush()
            result = self._run("qconf", "-Ahgrp", file.name)
        if not result.ok:
            run.warnings.append(
                f"A run that leaves {self.node} out will not count it among the nodes that gpufleet drained, since the "
                f"host group {group} cannot be made: {printable.line(result.tail(2), 200)}. {self.rights}"
            )

    def kill(self, run: Run) -> None:
        running = [job.id for job in self.jobs() if job.id != UNLISTED]
        if running and run.act(f"cancel in Grid Engine the jobs {', '.join(running)}", interrupts=True):
            result = self._run("qdel", *running)
            if not result.ok and not grid_engine_text.only_ended(result.stdout + result.stderr):
                raise self._failure(("qdel",), result)

    def _held(self, purpose: str) -> list[str]:
        ours = self._held_parts(purpose)
        return [one.name for one in self._own() if one.is_disabled and one.name in ours]

    def _is_held(self, purpose: str) -> bool:
        return bool(self._held(purpose))

    def _silence(self) -> str:
        return next(
            (f"Grid Engine has {one.name} there as {one.state}." for one in self._own() if "u" in one.state), ""
        )

    def _give_back(self, purpose: str) -> None:
        self._switch("-e", self._held(purpose))

    def _tidy(self, run: Run, purpose: str) -> None:
        if (group := grid_engine_text.mark(purpose, self.node)) not in self._groups():
            return
        disabled = [one.name for one in self._own() if one.is_disabled]
        if disabled and not holds.of(self.title, purpose):
            run.pending.append(
                f"resuming the node, which stays disabled in Grid Engine. {holds.PATH} no longer says which queues "
                f"gpufleet disabled. Enable those with `qmod -e`, and run `qconf -dhgrp {group}`. Disabled: "
                f"{', '.join(disabled)}"
            )
        else:
            self._ask("qconf", "-dhgrp", group)


def _absence(queues: Sequence[Queue], our_reason: str) -> Absence | None:
    if not all(one.is_out for one in queues):
        return None
    if our_reason and any(one.is_disabled for one in queues):
        return Absence(queues[0].host, GridEngine.title, purpose_of(our_reason), our_reason)
    return Absence(queues[0].host, GridEngine.title, "", ", ".join(f"{one.name} ({one.state})" for one in queues))
