"""The quick check that Slurm's epilog makes, before the node can be given its next job."""

from __future__ import annotations

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from .._base import commands, files, shapes, time_limit
from .._doctor.api import catalogue, diagnosis
from . import slurm_health
from .policy_rules import Policy
from .slurm_health import Outcome, State
from .units_text import CHECK

_SECONDS, _PROBE_SECONDS, _SYSTEMD_SECONDS = 15, 4, 2
_LOCK = "/run/gpufleet/after-job"
_CAPPED, _CAPPED_SECONDS = f"{_LOCK}/capped", 300  # asking the cap reads all nodes, which not every job may cause
# The check of Slurm asks the controller, which cannot have that from every node after every job.
# No job changes what the other two look at.
_LEFT_TO_THE_TIMER = ("slurm", "advisories", "sources")
CHECKS = tuple(name for name in catalogue.STANDARD if catalogue.CHECKS[name].drains and name not in _LEFT_TO_THE_TIMER)


def check(request: diagnosis.Request, policy: Policy) -> Outcome:
    """Drain for an error. It sees too little to resume a node."""
    with _turn() as is_ours:
        if not is_ours:
            return Outcome(State.UNKNOWN, "Another job's epilog is checking the GPUs.")
        if os.path.exists(_CAPPED) and time.time() - files.changed_at(_CAPPED) < _CAPPED_SECONDS:
            return Outcome(
                State.UNKNOWN,
                "The GPUs were not checked. A recent check found an error, and left this node in service because of "
                "gpu_health_max_drained_percent.",
            )
        try:
            outcome: Outcome = shapes.load(
                Outcome, time_limit.call(lambda: shapes.as_data(_check(request, policy)), _SECONDS)
            )
        except TimeoutError:
            return _leave_to_timer(f"The check has not ended within {_SECONDS} s")
        if outcome.state is State.CAPPED:
            files.replace(_CAPPED, b"")
        return outcome


def _check(request: diagnosis.Request, policy: Policy) -> Outcome:
    is_hurried = request.timeout > _PROBE_SECONDS
    quick = request._replace(timeout=min(request.timeout, _PROBE_SECONDS), keeps_samples=False)
    report = diagnosis.diagnose(quick, CHECKS)
    errors = catalogue.draining_errors(report)
    # A driver that is only slow, as it frees a large job's memory, has the site's time limit before it counts as hung.
    if certain := [error for error in errors if not (is_hurried and error["id"].endswith(".hung"))]:
        return slurm_health.apply(report, certain, policy)
    if errors:
        return _leave_to_timer(errors[0]["summary"])
    return Outcome(State.UNKNOWN, "No error was found.")


def _leave_to_timer(cause: str) -> Outcome:
    started = commands.run(["systemctl", "start", "--no-block", CHECK], _SYSTEMD_SECONDS)
    sequel = (
        f"{CHECK} now checks the node in full."
        if started.ok
        else f"{CHECK}, which would check the node in full, does not start: {started.tail(1)}"
    )
    return Outcome(State.UNKNOWN, "The check after the job was cut short.", warning=f"{cause}. {sequel}")


@contextmanager
def _turn() -> Iterator[bool]:
    """Let one epilog check at a time. The node gets no job until that one has ended, so the others need not wait."""
    files.make_directory(_LOCK)
    descriptor = os.open(_LOCK, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            yield False
        else:
            yield True
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # a child that is stuck in the driver would keep it
        os.close(descriptor)
