"""What we wrote and is no longer asked for. It is named, and with gpufleet_prune undone, by the node's record."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import lru_cache
from typing import Optional

from . import entry_rules, files, leftover_rules, record
from .config_file import editing
from .data import MISSING, KeyPath, Table, lookup, same, show
from .entry_rules import Entry
from .errors import GpufleetError
from .run import Run

Obstacle = Callable[[], Optional[str]]  # gives the reason to leave a thing, and the way on


def noted(run: Run, kind: str) -> list[Entry]:
    """List the record's entries of one kind. A damaged record stops a prune, and no other run."""
    if run.prunes is None:
        return []
    try:
        entries = _entries(files.read(record.PATH)) if run.noted is None else run.noted
    except GpufleetError:
        if run.prunes:
            raise
        return []
    return [entry for entry in entries if entry["kind"] == kind]


@lru_cache(maxsize=1)
def _entries(content: bytes | None) -> list[Entry]:
    """Parse the record once for each content, since every role asks."""
    return [] if content is None else record.load()["entries"]


def should_prune(run: Run, what: str, obstacle: Obstacle = lambda: None) -> bool:
    """Say whether to undo a leftover. If not, it is named, or pending with the reason."""
    if not run.prunes:
        run.digest.leftovers.append(what)
        return False
    try:
        reason = obstacle()
    except GpufleetError as error:
        reason = f"whether pruning is safe is not known: {error}"
    if reason:
        run.pending.append(f"pruning {what}: {reason}")
    elif not os.path.isabs(what):  # a whole file is named among the changes
        run.digest.notices.append(f"the prune includes {what}")
    return not reason


def forget(run: Run, entry: Entry) -> None:
    if run.keeps_record and not run.check_mode:
        record.forget(entry)


def file_entry(run: Run, path: str) -> Entry | None:
    return next((entry for entry in noted(run, "file") if entry["name"] == path), None)


def is_left(entry: Entry) -> bool:
    """Say whether a file still has our text, apart from the site's."""
    path = entry["name"]
    if not os.path.isfile(path):
        return False
    present = files.read_text(path)
    text = entry_rules.text_without(entry, present)
    is_sites_link = text is None and os.path.islink(path)  # whose target may be other hosts' too
    return not (text is entry_rules.TANGLED or text == present or is_sites_link)


def undo(run: Run, entry: Entry) -> None:
    """Give a file that `is_left` its earlier text, or remove it."""
    with editing(run, entry["name"], lambda: False, strict=False) as file:
        text = entry_rules.text_without(entry, file.text)
        if text is not entry_rules.TANGLED:
            file.save(text)
            forget(run, entry)


def of_file(run: Run, entry: Entry | None, what: str = "", obstacle: Obstacle = lambda: None) -> bool:
    """Deal with a file whose text nothing asks for, and say whether it is pruned."""
    if not (entry and is_left(entry) and should_prune(run, what or entry["name"], obstacle)):
        return False
    undo(run, entry)
    return True


class Settings:
    """One file's settings under edit: `prune` before it is saved, and `settle` once its daemon has been told."""

    def __init__(self, run: Run, path: str, present: Table) -> None:
        self.run, self.path, self.present = run, path, present
        entries = [entry for entry in noted(run, "setting") if entry["name"] == path]
        self.site = leftover_rules.without_ours(entries, present)
        # The top-level keys whose pruned value the daemon may still have, also after a run that was cut short.
        self.unsettled = [str(entry["key"][0]) for entry in entries if entry.get("is_pruning")]
        self._final, self._pending = present, len(run.pending)

    def prune(
        self,
        kept: Table,
        fresh: Table,
        is_asked: Callable[[KeyPath], bool],
        obstacle: Callable[[KeyPath], str | None] = lambda key: None,
        name: Callable[[KeyPath], str] = show,
    ) -> Table:
        """Give the settings to save. `kept` is the request on top of the present ones, and `fresh` on top of `site`."""
        final, touched = kept, []
        for leftover in leftover_rules.find(kept, fresh, self.site):
            key = leftover.key
            is_ours = not same(lookup(self.present, key, MISSING), lookup(self.site, key, MISSING))
            if is_ours and not is_asked(key) and self._should_prune(name(key), key, obstacle):
                final = leftover_rules.pruned(final, leftover, fresh)
                touched.append(str(key[0]))
        self._final, self._pending = final, len(self.run.pending)
        for top in dict.fromkeys(touched):
            replaced = [self.present[top]] if top in self.present else []
            self.run.remember({**self._entry(top), "replaced": replaced, "is_pruning": True})
        self.unsettled = list(dict.fromkeys([*self.unsettled, *touched]))
        return final

    def _should_prune(self, name: str, key: KeyPath, obstacle: Callable[[KeyPath], str | None]) -> bool:
        return should_prune(self.run, f"{name} in {self.path}", lambda: obstacle(key))

    def settle(self) -> None:
        """Leave in the record only what is still ours, unless a restart has been left to a later run."""
        if len(self.run.pending) == self._pending:
            for top in self.unsettled:
                self.run.remember({**self._entry(top), "is_pruning": False})

    def _entry(self, top: str) -> Entry:
        earlier, written = self.site.get(top, MISSING), self._final.get(top, MISSING)
        return {"kind": "setting", "name": self.path, "key": [top], "earlier": earlier, "written": written}
