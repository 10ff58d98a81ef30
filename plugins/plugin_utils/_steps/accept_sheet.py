"""What the steps of accept.yml share: where each node stands, and calls that outlast a lost connection."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ansible.errors import AnsibleConnectionFailure

from ...module_utils._acceptance import result_rules
from ...module_utils._base import printable
from ...module_utils._base.errors import GpufleetError
from ...module_utils._system.settings import AcceptSettings
from .. import _notes, _run_identity
from .._step_action import Result, StepAction

_LEFT_ALONE = ("upgrade.yml", "remove.yml", "retire.yml")
_ACCOUNT = ("changed", "actions", "pending", "warnings", "digest")
_ROUND_SECONDS, _PAUSE_SECONDS = 30, 3


@dataclass
class Sheet:
    """Where one node stands in this run."""

    is_skipped: bool = False  # it has no GPU, or is a partner that none needs
    inherits: bool = False  # the tests of an earlier run
    was_cordoned: bool = False
    taken: dict[str, Any] | None = None  # how it was found, once this run has drained it
    has_started: bool = False
    acceptance: dict[str, Any] | None = None  # its result, or why it has none
    trouble: str = ""  # with its return to service
    doctor: dict[str, Any] | None = None  # the last answer, or why there is none
    is_lent: bool = False  # as a partner, with no tests of its own
    offer: dict[str, Any] | None = None  # for the tests in pairs
    is_in_rounds: bool = False  # it has come as far as those
    dropped: str = ""  # why it has left them
    round_id: str = ""  # of the round that it has yet to answer for
    readings: list[dict[str, Any]] = field(default_factory=list)
    faults: list[dict[str, Any]] = field(default_factory=list)  # the outcomes that a lent node has failed

    @property
    def is_lost(self) -> bool:
        return bool(self.doctor and self.doctor.get("unreachable"))

    @property
    def goes_on(self) -> bool:
        return not (self.is_skipped or self.acceptance)

    @property
    def has_passed(self) -> bool:
        return bool(self.acceptance and self.acceptance["status"] == result_rules.PASSED)

    @property
    def is_reported(self) -> bool:
        """A lent node is so only if it stays drained."""
        return not self.is_skipped and (not self.is_lent or bool(self.faults or self.trouble))


def load(name: str) -> Sheet:
    path = _notes.path(f"accept-{name}")
    return Sheet(**json.loads(path.read_bytes())) if path.exists() else Sheet()


def load_all(step: StepAction) -> dict[str, Sheet]:
    return {str(name): load(name) for name in step.variables["ansible_play_hosts_all"]}


def forget(name: str) -> None:
    _notes.path(f"accept-{name}").unlink(missing_ok=True)


@contextmanager
def editing(step: StepAction) -> Iterator[Sheet]:
    """Give the sheet of the task's own host, and note on it whatever goes wrong."""
    name = step.variables["inventory_hostname"]
    sheet = load(name)
    try:
        yield sheet
    except AnsibleConnectionFailure as error:
        said = printable.line(error, 300)
        if step.host == name:
            sheet.doctor = {"unreachable": True, "msg": said}
        then = "with the same partners, which resumes it" if sheet.is_lent else "which takes up its tests"
        rest = f" The node stays drained. Once it answers, run accept.yml again, {then}." if sheet.taken else ""
        _note_setback(sheet, f"{step.host} cannot be reached: {said}{rest}")
    except GpufleetError as error:
        _note_setback(sheet, str(error))
    _notes.store(_notes.path(f"accept-{name}"), vars(sheet))


def _note_setback(sheet: Sheet, cause: str) -> None:
    stays_lent = (sheet.has_started or sheet.is_lost) if sheet.taken else sheet.inherits
    if sheet.acceptance or (sheet.is_lent and stays_lent):
        sheet.trouble = cause
    if not sheet.acceptance:
        why = "it was only a partner in other nodes' tests" if sheet.trouble else cause
        sheet.acceptance = result_rules.untested(why, printable.moment())


def passed(result: Result) -> Result:
    if result.get("failed"):
        raise GpufleetError(str(result.get("msg") or result.get("module_stderr")))
    return result


def account(result: Result) -> Result:
    """Keep of a call's result what the summary needs, without its failure."""
    return {"changed": False, **{name: value for name, value in result.items() if name in _ACCOUNT}}


def call(step: StepAction, function: str, arguments: Mapping[str, Any], *, is_before_lock: bool = False) -> Result:
    may_displace = partial(_run_identity.may_displace, step, is_before_lock=is_before_lock, leaves_alone=_LEFT_ALONE)
    once = partial(step.call, f"_acceptance.{function}", arguments, heeds_lock=True, may_displace=may_displace)
    return once() if is_before_lock else _patiently(step, once)


def _patiently(step: StepAction, once: partial[Result]) -> Result:
    """Make a call again until the node answers it, or gpufleet_accept_reconnect has passed."""
    deadline, playbook = 0.0, os.getppid()
    while True:
        try:
            result = once()
            if "actions" in result or "Traceback" in f"{result.get('module_stderr')}{result.get('module_stdout')}":
                return result
            cause = str(result.get("module_stderr") or result.get("msg"))  # the module was cut short
        except AnsibleConnectionFailure as error:
            cause = str(error)
        step._connection._shell.tmpdir = None  # which a restart may have taken
        if not deadline:
            limit = step.read(AcceptSettings).accept_reconnect
            deadline = time.monotonic() + limit
            step._display.display(f"{step.host}: the connection is lost. Trying again for {limit} s")
        if time.monotonic() >= deadline or os.getppid() != playbook:
            raise AnsibleConnectionFailure(cause)
        time.sleep(_PAUSE_SECONDS)


def follow(step: StepAction, function: str, arguments: Mapping[str, Any] | None = None) -> Result:
    """Call a function that waits, and show its `progress`, until it gives none."""
    playbook, seconds = os.getppid(), 0
    while os.getppid() == playbook:  # this worker outlives a playbook that was killed
        once = partial(step.call, f"_acceptance.{function}", {**(arguments or {}), "seconds": seconds})
        if "progress" not in (result := passed(_patiently(step, once))):
            return result
        step._display.display(f"{step.host}: {result['progress']}")
        seconds = _ROUND_SECONDS
    raise GpufleetError("ansible-playbook has ended while the tests were running. Run it again.")
