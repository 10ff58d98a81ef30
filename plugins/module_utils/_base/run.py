"""What one operation is allowed to do, and the account of what it did."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from . import record
from .data import Table, differences
from .entry_rules import Entry, without_missing


class Activation(NamedTuple):
    """The request to make a running service take an edit."""

    allow_stop: bool = False
    timeout: int = 120


@dataclass
class Digest:
    """What the fleet's summary needs beside the actions and the pending work."""

    interruptions: list[str] = field(default_factory=list)  # those of the actions that disturb work
    headlines: list[str] = field(default_factory=list)  # the chief changes, each in a few words
    leftovers: list[str] = field(default_factory=list)  # what we wrote, and is no longer asked for
    notices: list[str] = field(default_factory=list)  # worth a line, though nothing that was asked for is undone
    cures: list[str] = field(default_factory=list)  # "reboot", and "restart UNIT", where those are pending


@dataclass
class Run:
    check_mode: bool = False
    backup: bool = False
    keeps_record: bool = False
    toolkit_coming: bool = False  # in check mode, where an earlier role would have installed it
    prunes: bool | None = None  # false only names the leftovers, and None does not look for any
    noted: list[Entry] | None = None  # the record, for a process that cannot read it
    actions: list[str] = field(default_factory=list)
    pending: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    diffs: list[tuple[str, str, str]] = field(default_factory=list)  # path, before, after
    backup_files: list[str] = field(default_factory=list)
    remembered: list[Entry] = field(default_factory=list)
    written: dict[str, bytes] = field(default_factory=dict)  # in check mode, what would have been
    needs: list[dict[str, Any]] = field(default_factory=list)  # what needs.yml asks for, in place of any change
    digest: Digest = field(default_factory=Digest)
    log: Callable[[str], None] = field(default=lambda change: None)

    def act(self, description: str, *, interrupts: bool = False) -> bool:
        """Note an action, and say whether to carry it out, so that check mode and the real run share one decision."""
        self.actions.append(description)
        if interrupts:
            self.digest.interruptions.append(description)
        if not self.check_mode:
            self.log(description)
        return not self.check_mode

    def postpone(self, description: str, *, cure: str) -> None:
        """Leave a reboot or a restart pending. An error that this very `cure` mends then does not fail the run."""
        self.pending.append(description)
        self.digest.cures.append(cure)

    @contextmanager
    def part(self) -> Iterator[Run]:
        """Give one role of several an account of its own, which joins this one when it ends, well or not."""
        own = Run(self.check_mode, self.backup, self.keeps_record, prunes=self.prunes, log=self.log)
        try:
            yield own
            own.confirm()
        finally:
            for name in ("actions", "pending", "warnings", "diffs", "backup_files", "needs"):
                getattr(self, name).extend(getattr(own, name))
            for name, lines in vars(own.digest).items():
                getattr(self.digest, name).extend(lines)

    def remember(self, *entries: Entry) -> None:
        """Record what undo needs. Call it before the change, so that a run that dies leaves nothing unrecorded."""
        known = [without_missing(entry) for entry in entries]
        self.remembered += known
        if known and self.keeps_record and not self.check_mode:
            record.add(known)

    def confirm(self) -> None:
        """Mark the recorded changes as made, once the operation has ended well."""
        if self.remembered and self.keeps_record and not self.check_mode:
            record.confirm(self.remembered)

    def remember_settings(self, path: str, old: Table, new: Table) -> None:
        pruned = [entry["key"][0] for entry in self.remembered if entry.get("is_pruning") and entry["name"] == path]
        entries: list[Entry] = [
            {"kind": "setting", "name": path, "key": list(key), "earlier": earlier, "written": written}
            for key, earlier, written in differences(old, new)
            if key[0] not in pruned  # whose one entry has this edit too
        ]
        self.remember(*entries)
