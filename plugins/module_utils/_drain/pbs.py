"""PBS Professional and OpenPBS. Each of the host's vnodes is set offline, with a comment that marks it as ours."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from functools import cached_property

from .._base import files
from .._base.run import Run
from .._editors import key_value
from . import by_daemon, pbs_text
from .pbs_text import Vnode
from .scheduler_rules import Absence, Job, plain_reason, purpose_of

_COMMENT_LENGTH = 79  # pbsnodes cuts a longer one
_JOBS_AT_ONCE = 500


def _settings(environment: Mapping[str, str]) -> dict[str, str]:
    """Read pbs.conf, over which the environment goes."""
    return {**key_value.parse(files.read_text(environment.get("PBS_CONF_FILE", "/etc/pbs.conf"))), **environment}


class Pbs(by_daemon.ByDaemon):
    title, daemon, chief_program, variables = "PBS", "pbs_mom", "pbsnodes", r"PBS_\w+"
    rights = "Root on this node has to be an operator: `qmgr -c 'set server operators += root@NODE'` on the server."

    @classmethod
    def _folders(cls, environment: Mapping[str, str]) -> list[str]:
        return [f"{top}/bin"] if (top := _settings(environment).get("PBS_EXEC")) else []

    @cached_property
    def node(self) -> str:
        return self._own()[0].name

    def _hosts(self) -> dict[str, list[Vnode]]:
        if not (hosts := pbs_text.by_host(pbs_text.vnodes(self._ask("pbsnodes", "-av")))):
            raise self._doubt("`pbsnodes -av` lists no node.")
        return hosts

    def _own(self, known: Mapping[str, list[Vnode]] | None = None) -> list[Vnode]:
        settings, hosts = _settings(self._environment), known or self._hosts()
        stated = (settings.get("PBS_MOM_NODE_NAME"), settings.get("PBS_LEAF_NAME", "").partition(":")[0])
        names = [*filter(None, stated), by_daemon.host_name()]
        if len(found := pbs_text.hosts_called(hosts, names)) != 1:
            raise self._doubt(f"`pbsnodes -av` lists {len(found) or 'no'} hosts called {' or '.join(names)}.")
        return hosts[found[0]]

    def absence(self) -> Absence | None:
        return _absence(self._own())

    def absences(self) -> list[Absence]:
        return [one for vnodes in self._hosts().values() if (one := _absence(vnodes))]

    def jobs(self) -> list[Job]:
        vnodes = self._own(hosts := self._hosts())
        placed = list(dict.fromkeys(job for vnode in vnodes for job in vnode.jobs))
        # A suspended job has given its processors back, so no vnode lists it. qselect finds one only if S comes first,
        # and takes an array's suspended subjob for running.
        listed = {job for group in hosts.values() for vnode in group for job in vnode.jobs}
        unlisted = [job for job in self._ask("qselect", "-T", "-s", "SUR").split() if job not in listed]
        shown = self._described([*placed, *unlisted])
        names, now = {vnode.name for vnode in vnodes}, int(time.time())
        left = {job: one.seconds_left for job, one in shown.items() if job in placed or names & set(one.vnodes)}
        left |= {job: None for job in placed if job not in left}
        return [Job(job, None if seconds is None else now + seconds) for job, seconds in left.items()]

    def _described(self, ids: Sequence[str]) -> dict[str, pbs_text.Job]:
        found: dict[str, pbs_text.Job] = {}
        for start in range(0, len(ids), _JOBS_AT_ONCE):
            found |= pbs_text.jobs(self._for_jobs(("qstat", "-f"), ids[start : start + _JOBS_AT_ONCE]))
        return found

    def _for_jobs(self, command: Sequence[str], ids: Sequence[str]) -> str:
        if not (result := self._run(*command, *ids)).ok and not pbs_text.only_ended(result.stderr):
            raise self._failure(command, result)
        return result.stdout

    def drain(self, run: Run, purpose: str, why: str) -> None:
        vnodes, wanted = self._own(), plain_reason(purpose, why, _COMMENT_LENGTH)
        due = [one for one in vnodes if not one.is_offline or (_is_ours(one, purpose) and one.comment != wanted)]
        if not (due and run.act(f"drain {vnodes[0].name} in PBS ({wanted})", interrupts=True)):
            return
        # The comment of a silent vnode may be the server's own, which it would take away itself.
        earlier = {
            one.name: one.comment
            for one in due
            if not (purpose_of(one.comment) or (one.is_silent and one.comment.startswith("node down")))
        }
        self._keep(purpose, wanted, {**self._held_parts(purpose), **earlier})
        for vnode in due:
            self._mark(vnode, wanted, offline=True, is_alone=len(vnodes) == 1)
        if not all(one.is_offline for one in self._own()):
            raise self._doubt(f"{self.node} is not offline, although this run has just set it offline.")

    def _mark(self, vnode: Vnode, comment: str, *, offline: bool, is_alone: bool) -> None:
        """Set state and comment in one request. pbsnodes wants a host's name, and would change all of its vnodes."""
        is_host = is_alone and vnode.name in (vnode.mom, vnode.mom.partition(".")[0])
        if is_host and len(comment.encode()) <= _COMMENT_LENGTH:
            self._ask("pbsnodes", "-o" if offline else "-r", "-C", comment, vnode.name)
        else:
            change = f"state {'+=' if offline else '-='} offline, comment = {pbs_text.quoted(comment)}"
            self._ask("qmgr", "-c", f"set node {vnode.name} {change}")

    def kill(self, run: Run) -> None:
        running = [job.id for job in self.jobs()]
        if running and run.act(f"cancel in PBS the jobs {', '.join(running)}", interrupts=True):
            self._for_jobs(("qdel",), running)

    def _is_held(self, purpose: str) -> bool:
        return any(one.is_offline and _is_ours(one, purpose) for one in self._own())

    def _silence(self) -> str:
        # A stale vnode is one that the daemon no longer reports, so only the first speaks for the host.
        first = self._own()[0]
        return f"PBS has it as {','.join(sorted(first.states))}." if first.is_silent else ""

    def _give_back(self, purpose: str) -> None:
        vnodes, earlier = self._own(), self._held_parts(purpose)
        for vnode in vnodes:
            if _is_ours(vnode, purpose):
                self._mark(vnode, earlier.get(vnode.name, ""), offline=False, is_alone=len(vnodes) == 1)

    def _tidy(self, run: Run, purpose: str) -> None:
        """Take our comment off a node that was resumed by hand, or the next to set it offline would pass for us."""
        if any(_is_ours(one, purpose) for one in self._own()) and run.act(f"take our comment off {self.node} in PBS"):
            self._give_back(purpose)


def _is_ours(vnode: Vnode, purpose: str) -> bool:
    return purpose_of(vnode.comment) == purpose


def _absence(vnodes: Sequence[Vnode]) -> Absence | None:
    if not all(one.is_out for one in vnodes):
        return None
    ours = next((one for one in vnodes if one.is_offline and purpose_of(one.comment)), None)
    shown = ours or vnodes[0]
    reason = shown.comment or ",".join(sorted(shown.states))
    return Absence(vnodes[0].name, Pbs.title, purpose_of(ours.comment) if ours else "", reason)
