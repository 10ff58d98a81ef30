"""Makes the lock from what the hosts have said, and saves it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from ...module_utils._base import outcome
from ...module_utils._base.config_file import editing
from ...module_utils._base.errors import ContentError
from ...module_utils._base.run import Run
from .. import _notes
from .._step_action import Result, StepAction
from . import arranging, content, text
from .content import IMAGES, PARTS, Entries, Lock


class Made(NamedTuple):
    pins: dict[str, Entries]
    changes: list[tuple[str, str]]  # a host, and what is new for it
    kept: list[str]  # the silent hosts that the earlier lock covered
    unknown: list[str]  # and those that it did not


def make(step: StepAction, earlier: Lock | None) -> Made:
    inventory = arranging.Inventory(step.variables["groups"])
    nodes = inventory.members["all"] - inventory.members.get(IMAGES, frozenset())
    said = {str(host): _notes.load(host).present for host in step.variables["ansible_play_hosts_all"] if host in nodes}
    answers = {host: versions for host, versions in said.items() if versions is not None}
    silent = nodes - answers.keys()
    pins, changes, kept = {}, [], set()
    for part in PARTS:
        before = earlier.pins[part] if earlier else Entries("", {}, {})
        found = {host: one[part] for host, one in answers.items() if content.fits(part, one.get(part, ""))}
        pins[part] = arranging.arrange(found, silent, before, inventory)
        kept |= {host for host in silent if inventory.version(before, host)}
        for host in found:
            if (version := inventory.version(pins[part], host)) != inventory.version(before, host):
                changes.append((host, f"lock {part} {version}"))
    return Made(pins, changes, list(kept), list(silent - kept))


def save(step: StepAction, path: str, pins: Mapping[str, Entries], earlier: Lock | None) -> Result:
    """Write the file, unless it has these entries already, in whatever form."""
    run = Run(step.check_mode)

    def edit() -> None:
        with editing(run, path) as file:
            if file.existed and earlier and earlier.pins == pins:
                return
            if file.text.startswith("$ANSIBLE_VAULT"):
                raise ContentError("it is encrypted, and would be written in the clear. Decrypt it first.")
            file.save(text.render(pins, file.text))

    return outcome.report(run, edit, bool(step._task.diff))
