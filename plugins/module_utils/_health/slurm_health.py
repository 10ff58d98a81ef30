"""Draining this node for the doctor's first error, and resuming it when that is gone."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import suppress
from enum import Enum
from typing import NamedTuple

from .._base import files
from .._base.errors import GpufleetError
from .._doctor.api import Report, ReportedFinding, catalogue, errors
from .._slurm.api import client, daemons, identity, trial
from . import cap_rules, history, slurm_health_rules
from .policy_rules import NO_CAP, Policy
from .reason_text import Reason
from .slurm_health_rules import Node, Past

_PAUSE = 2
_PAUSES_IN_LINE = (0.5, 1, 2, 4, 8)  # each ends in a reading of all nodes
_LOCK = "/run/gpufleet/health"  # between the timer, the epilog and the site's own program


class State(str, Enum):
    IN_SERVICE = "in_service"
    DRAINED = "drained"  # until it passes
    HELD = "held"  # until an administrator resumes it
    CAPPED = "capped"  # in service with an error
    OTHER_REASON = "other_reason"
    UNKNOWN = "unknown"  # Slurm could not be asked, or refused


class Outcome(NamedTuple):
    state: State
    line: str
    has_changed: bool = False
    resumed_from: Reason | None = None
    warning: str = ""


def errors_to_drain_for(report: Report, *, as_the_gate: bool) -> list[ReportedFinding]:
    """The gate also drains for what it has waited for, such as an error that only containers meet."""
    counted = {name for name, check in catalogue.CHECKS.items() if check.drains or (as_the_gate and check.gates)}
    return [error for error in errors(report) if error["check"] in counted]


def apply(report: Report, draining_errors: Sequence[ReportedFinding], policy: Policy, patience: float = 0) -> Outcome:
    """Drain or resume. A drain is tried for `patience` seconds, as the controller may be booting."""
    deadline = time.monotonic() + patience
    with suppress(GpufleetError):  # SlurmUser may drain too, and cannot write there
        files.make_directory(_LOCK)
    while True:
        try:
            with files.locked(_LOCK):
                return _with_history(report, draining_errors, policy)
        except GpufleetError:
            if not errors(report) or time.monotonic() > deadline:
                raise
            time.sleep(_PAUSE)


def _with_history(report: Report, draining_errors: Sequence[ReportedFinding], policy: Policy) -> Outcome:
    """A history that cannot be read or written, as on a full disk, must not keep a bad node in service."""
    stored, warning = history.History(), ""
    try:
        stored = history.load()
    except GpufleetError as error:
        warning = str(error)
    known = stored.with_serials(report)
    outcome = _update_node(report, draining_errors, policy, known.past(policy, time.time()))
    if outcome.resumed_from:
        known = known._replace(failures=outcome.resumed_from.failures, resumed_at=int(time.time()))
    elif outcome.state not in (State.IN_SERVICE, State.CAPPED):  # whoever else resumes it gives it a fresh start
        known = known._replace(failures=0, resumed_at=0)
    if known != stored and not warning:
        try:
            history.store(known)
        except GpufleetError as error:
            warning = str(error)
    return outcome._replace(warning=warning and f"This node's failures are not counted. {warning}")


def _update_node(report: Report, draining_errors: Sequence[ReportedFinding], policy: Policy, past: Past) -> Outcome:
    if not daemons.program("scontrol"):
        raise GpufleetError(
            "scontrol is not installed, so this node cannot be drained or resumed. Install Slurm's commands, or set "
            "gpu_health_slurm to false."
        )
    name, main = identity.node()
    with trial.credentials(main):
        if not main.entries and "-N" not in daemons.flags(daemons.NODE):
            name = identity.name_by_controller(main.path) or name
        return SlurmNode(main.path, name, policy).settle(report, draining_errors, past)


class SlurmNode(NamedTuple):
    """Slurm has no conditional update, so each one follows directly on a reading of this node alone."""

    config: str
    name: str
    policy: Policy

    def settle(self, report: Report, draining_errors: Sequence[ReportedFinding], past: Past) -> Outcome:
        node = self._read()
        earlier = slurm_health_rules.final_reason(node)
        wanted = slurm_health_rules.wanted(report, draining_errors, node, self.policy, past)
        is_capped = self.policy.max_drained_percent < NO_CAP
        if wanted and is_capped and not (earlier or slurm_health_rules.is_someone_elses(node)):
            return self._drain_within_cap(wanted)
        return self._give(node, wanted)

    def _drain_within_cap(self, reason: Reason) -> Outcome:
        standing = self._standing()
        if standing.has_room:
            node = self._read()
            if slurm_health_rules.is_someone_elses(node):
                return self._give(node, None)
            self._update(cap_rules.claim(node, reason, time.time()))
            standing = self._wait_in_line()
            node = self._read()
            if standing.has_room and cap_rules.has_claim(node, time.time()):
                return self._give(node, reason)
        else:
            node = self._read()
        if slurm_health_rules.is_someone_elses(node):
            return self._give(node, None)
        if standing.has_room:
            raise GpufleetError(f"Someone has changed {self.name} as it was being drained. The next check tries again.")
        self._update(slurm_health_rules.arguments(node, None) + cap_rules.comment(node, reason))
        line = (
            f"{self.name} is NOT DRAINED, and takes jobs in spite of {reason.fault}. The cap is reached: "
            f"{standing.text}. Drain the node by hand, or raise gpu_health_max_drained_percent. If the finding is "
            "wrong, lower it in gpufleet_doctor_severity."
        )
        return Outcome(State.CAPPED, line)

    def _wait_in_line(self) -> cap_rules.Standing:
        standing = self._standing()
        for pause in _PAUSES_IN_LINE:
            if standing.has_room or not standing.is_in_line:
                break
            time.sleep(pause)
            standing = self._standing()
        return standing

    def _give(self, node: Node, reason: Reason | None) -> Outcome:
        arguments = slurm_health_rules.arguments(node, reason)
        self._update(arguments + cap_rules.comment(node, None))
        if slurm_health_rules.is_someone_elses(node):
            state = State.OTHER_REASON
        elif reason:
            state = State.HELD if reason.is_held else State.DRAINED
        else:
            state = State.IN_SERVICE
        if not arguments:
            return Outcome(state, f"{self.name} stays {node['State']}. {node.get('Reason', '')}".strip())
        resumed_from = None if reason else slurm_health_rules.final_reason(node)
        return Outcome(state, f"{self.name}: {' '.join(arguments)}", has_changed=True, resumed_from=resumed_from)

    def _standing(self) -> cap_rules.Standing:
        if self.name not in (nodes := client.nodes(self.config)):
            raise GpufleetError(
                f"`scontrol show nodes` does not list {self.name}, so it is not known how many nodes are drained. Run "
                "this command as root, because PrivateData can hide nodes from other users."
            )
        return cap_rules.standing(self.name, nodes, self.policy, time.time())

    def _read(self) -> Node:
        return client.node(self.config, self.name)

    def _update(self, arguments: Sequence[str]) -> None:
        if arguments:
            client.require(self.config, "scontrol", "update", f"NodeName={self.name}", *arguments)
