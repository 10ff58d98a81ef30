"""Taking a node out of service in Slurm, and putting it back."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Mapping
from typing import NamedTuple

from .._base import commands, printable
from .._base.errors import GpufleetError
from .._base.run import Run
from .._slurm.api import client, daemons, identity, running_rules
from .._system import systemd
from .._system.own_names import HEALTH_CHECK_UNIT
from . import time_text
from .scheduler import Scheduler
from .scheduler_rules import Absence, Job, purpose_of

_RETURN_SECONDS, _GATE_SECONDS = 120, 1800
_HEALTH = "gpufleet health: "
_HOLDING = "--states=running,completing,suspended,configuring,stopped"


class Standing(NamedTuple):
    is_drained: bool
    reason: str

    @property
    def yields(self) -> bool:
        """Say whether a drain of ours takes the place of this reason."""
        is_only_silent = not self.is_drained and self.reason.startswith("Not responding")
        return not self.reason or self.reason.startswith(_HEALTH) or is_only_silent


def find() -> Slurm | None:
    """Find the node's name in Slurm and its slurm.conf, or None where it is not in Slurm."""
    runs = daemons.is_running(daemons.NODE) and not daemons.is_unconfigured()
    if not (runs or daemons.program("slurmd")):
        return None
    if not (os.path.exists(daemons.nodes_config()) or daemons.has_config_server()):
        if runs:
            raise GpufleetError(
                f"slurmd runs, and its file {daemons.config_path(daemons.NODE)} is not there, so this node cannot be "
                "drained and its jobs are not known. Put the file back, or stop slurmd."
            )
        return None
    identity.require_one_node()
    name, main = identity.node()
    if runs or name in main.nodes:
        return Slurm(name, main.path)
    if not daemons.has_config_server():
        return None
    # Its files come only with slurmd, so the controller has to say whether it knows this node.
    name = name if "-N" in daemons.flags(daemons.NODE) else identity.name_by_controller(main.path)
    return Slurm(name, main.path) if name in client.nodes(main.path) else None


def require_for_return() -> Slurm:
    """Find Slurm on a node whose slurmd ran before the drain."""
    if not (found := find()):
        raise GpufleetError(
            f"slurmd ran here before, and now {daemons.nodes_config()} is missing or lacks this node, so it cannot "
            "return to Slurm. See `journalctl -u slurmd` and the mounts, and run again."
        )
    return found


class Slurm(Scheduler):
    title = "Slurm"

    def __init__(self, node: str, config: str) -> None:
        self._node, self.config = node, config

    @property
    def node(self) -> str:
        return self._node

    def job_label(self, job: Job) -> str:
        return f"job {job.id}"

    def absence(self) -> Absence | None:
        return _absence(self.node, self._shown())

    def absences(self) -> list[Absence]:
        if not (nodes := client.nodes(self.config)):
            raise GpufleetError(
                "`scontrol show nodes` lists no node, so it is not known which nodes are drained. Check that command "
                "on this host."
            )
        return [one for name, node in nodes.items() if (one := _absence(name, node))]

    def jobs(self) -> list[Job]:
        arguments = ("--noheader", "--all", "--format=%A %T %L", _HOLDING, f"--nodelist={self.node}")
        rows = map(str.split, client.require(self.config, "squeue", *arguments).splitlines())
        return [Job(row[0], _end(*row[1:3])) for row in rows if row]

    def drain(self, run: Run, purpose: str, why: str) -> None:
        """Drain the node. A reason that someone else has given stays, and so says that it is not ours to resume."""
        name, standing = self.node, self.standing()
        is_drained, reason = standing
        ours = f"gpufleet {purpose}: "
        wanted = ours + printable.line(why, 200).replace('"', "'")
        # The health check's is taken over, or that would resume the node part of the way. It is kept, to hand back.
        if earlier := _health_reason(reason):
            wanted += f" | {earlier}"
        if not (standing.yields or reason.startswith(ours)):
            # Without the drain it could return by itself.
            if not is_drained and run.act(f"drain {name} in Slurm, keeping its reason", interrupts=True):
                run.warnings.append(
                    f"{name} was out of service for another reason, and stays drained until you resume it."
                )
                self._update("State=DRAIN", f"Reason={reason}")
            return
        is_done = is_drained and reason.startswith(wanted)
        if not is_done and run.act(f"drain {name} in Slurm ({wanted})", interrupts=True):
            self._update("State=DRAIN", f"Reason={wanted}")

    def kill(self, run: Run) -> None:
        running = [job.id for job in self.jobs()]
        if running and run.act(f"cancel the jobs {', '.join(running)}", interrupts=True):
            client.require(self.config, "scancel", *running)

    def resume(self, run: Run, purpose: str, *, ran_slurmd: bool = False) -> None:
        name, reason = self.node, running_rules.reason_of(self._shown())
        if not reason.startswith(f"gpufleet {purpose}: "):
            return
        if not self._has_slurmd(run, ran_slurmd=ran_slurmd):
            return
        if (earlier := _health_reason(reason)) and os.path.exists(f"/etc/systemd/system/{HEALTH_CHECK_UNIT}"):
            if run.act(f"hand {name} back to the health check, which had drained it"):
                self._update("State=DRAIN", f"Reason={earlier}")
                systemd.Unit(HEALTH_CHECK_UNIT).control("start")
        elif run.act(f"resume {name} in Slurm"):
            self._bring_into_service(reason)

    def standing(self) -> Standing:
        node = self._shown()
        return Standing("DRAIN" in node["State"], running_rules.reason_of(node))

    def release(self, run: Run) -> None:
        """Resume a node that is proven fit, whoever has drained it. The health check is not asked again."""
        if self._has_slurmd(run, ran_slurmd=False) and run.act(f"resume {self.node} in Slurm"):
            self._bring_into_service(self.standing().reason)

    def reword(self, run: Run, reason: str) -> None:
        if self.standing() != (True, reason) and run.act(f"keep {self.node} drained in Slurm ({reason})"):
            self._update("State=DRAIN", f"Reason={reason}")

    def restore(self, run: Run, purpose: str, earlier: Standing) -> None:
        """Take back a drain that has only just been made, unless someone has given another reason since."""
        now = self.standing()
        is_ours = now.reason.startswith(f"gpufleet {purpose}: ") or now.reason == earlier.reason
        if now == earlier or not (is_ours and run.act(f"give {self.node} back in Slurm, as it was")):
            return
        if earlier.reason:
            self._update("State=DRAIN", f"Reason={earlier.reason}")
        if not earlier.is_drained:
            self._update("State=UNDRAIN")

    def _has_slurmd(self, run: Run, *, ran_slurmd: bool) -> bool:
        if daemons.is_running(daemons.NODE):
            return True
        if not (ran_slurmd or daemons.is_waiting(daemons.NODE)):
            run.pending.append(
                "resuming the node, which stays drained, since its slurmd is stopped. Start slurmd, and resume the "
                "node with scontrol."
            )
            return False
        if run.act(f"start {daemons.NODE.name}"):  # it gives up at a boot that has no working driver
            daemons.NODE.require("start", _GATE_SECONDS)
        return True

    def _bring_into_service(self, drain_reason: str) -> None:
        """Resume the node and wait until it takes jobs, since the next batch must not be drained before that."""

        def has_answered() -> bool:
            node = self._shown()
            # A slurmd that reports only now, after our reboot, is taken for a crash.
            if "unexpectedly rebooted" in node.get("Reason", ""):
                self._update("State=RESUME")
                return False
            return running_rules.is_responding(node)

        self._update("State=RESUME")
        if commands.wait_until(has_answered, _RETURN_SECONDS, 0.3) and daemons.is_running(daemons.NODE):
            node = self._shown()
            if not (running_rules.is_out_by_slurm(node) or "INVALID" in node["State"]):
                return
        node = self._shown()
        self._update("State=DRAIN", f"Reason={drain_reason}")
        raise GpufleetError(
            f"{self.node} did not come into service, and is drained again. Slurm had it as {node['State']}"
            f"{': ' if 'Reason' in node else ''}{running_rules.reason_of(node)}. See `journalctl -u slurmd`, and run "
            "again."
        )

    def _shown(self) -> Mapping[str, str]:
        return client.node(self.config, self.node)

    def _update(self, *arguments: str) -> None:
        client.require(self.config, "scontrol", "update", f"NodeName={self.node}", *arguments)


def _absence(name: str, node: Mapping[str, str]) -> Absence | None:
    if not running_rules.is_out_of_service(node):
        return None
    reason = running_rules.reason_of(node)
    return Absence(name, Slurm.title, purpose_of(reason), reason or node["State"])


def _end(state: str = "", time_left: str = "") -> int | None:
    """Give a job's end. The clock of one that is suspended stands still, and INVALID is past its limit."""
    left = 0 if state == "COMPLETING" or time_left == "INVALID" else time_text.seconds(time_left)
    return None if left is None or state == "SUSPENDED" else int(time.time()) + left


def _health_reason(reason: str) -> str:
    """Find the health check's part of a reason, without the user and time that Slurm adds."""
    found = re.search(rf"(?:^| \| )({_HEALTH}.*?)(?: \[[^\[\]]*\])?$", reason)
    return found[1] if found else ""
