"""A file under edit: resolved, locked and read, then saved through the one write path."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from . import files
from .data import MISSING
from .errors import about
from .run import Run
from .text import decode


class ConfigFile:
    def __init__(self, run: Run, path: str, real: str, *, strict: bool, aside: str | None) -> None:
        self.run, self.path, self.real, self.aside = run, path, real, aside
        self.original = files.read(real)
        self.text, self.encoding = decode(self.original or b"", strict=strict)

    @property
    def existed(self) -> bool:
        return self.original is not None

    def save(self, text: str | None, validate: Callable[[str], None] | None = None) -> None:
        """Make the edit that the user sees, in the diff and in the backup. None removes the file."""
        if text == self.text or (text is None and not self.existed):
            return
        files.check_writable(self.real)
        noted = (entry["name"] for entry in self.run.remembered if entry["kind"] == "file")
        if not self.existed and self.path not in noted:
            self.run.remember({"kind": "file", "name": self.path})
        if not self.run.check_mode:
            if self.run.backup and self.original is not None:
                self.run.backup_files.append(files.back_up(self.real, self.original, self.aside))
            self.put(text, validate)
        verb = "edit" if self.existed else "create"
        self.run.act(f"remove {self.path}" if text is None else f"{verb} {self.path}")
        self.run.diffs.append((self.path, self.text, text or ""))
        self.run.written[self.path] = self.encoding.encode(text or "")

    def save_for_undo(self, text: str) -> None:
        """Save a file that has no keys to record, and so note its whole earlier text."""
        earlier = self.text if self.existed else MISSING
        self.run.remember({"kind": "file", "name": self.path, "earlier": earlier, "written": text})
        self.save(text)

    def put(self, text: str | None, validate: Callable[[str], None] | None = None) -> None:
        if text is None:
            files.remove(self.real)
        else:
            files.replace(self.real, self.encoding.encode(text), validate=validate, aside=self.aside)

    def restore(self) -> None:
        self.put(self.text if self.existed else None)
        if self.run.written.pop(self.path, None) is not None:
            self.run.act(f"restore {self.path}")
            self.run.diffs = [diff for diff in self.run.diffs if diff[0] != self.path]


@contextmanager
def editing(
    run: Run,
    path: str,
    will_create: Callable[[], bool] = lambda: True,
    root: str = "/",
    *,
    strict: bool = True,
    aside: str | None = None,
) -> Iterator[ConfigFile]:
    """Lock and read a file. Faults in its text that are raised inside get the path added.

    A missing directory has to be made before it can be locked; `will_create` says whether that is called for.
    """
    real = files.resolve(path, root)
    directory = os.path.dirname(real)
    with about(path):
        if not run.check_mode and not os.path.isdir(directory) and will_create():
            files.make_directory(directory)
        with files.locked(directory):
            yield ConfigFile(run, path, real, strict=strict, aside=aside)


def edit_text(run: Run, path: str, change: Callable[[str], str]) -> bool:
    """Change a file that has no keys to record, and say whether it changed."""
    with editing(run, path, strict=False) as file:
        text = change(file.text)
        if text != file.text:
            file.save_for_undo(text)
        return text != file.text


def remove_text(run: Run, path: str) -> bool:
    with editing(run, path, lambda: False, strict=False) as file:
        if file.existed:
            run.remember({"kind": "file", "name": path, "earlier": file.text})
            file.save(None)
        return file.existed


def write_binary(run: Run, path: str, content: bytes, description: str, mode: int = 0o644) -> None:
    real = files.resolve(path)
    files.check_writable(real)
    run.written[path] = content
    if run.act(description):
        run.remember({"kind": "file", "name": path})
        files.make_directory(os.path.dirname(real))
        with files.locked(os.path.dirname(real)):
            files.replace(real, content, mode)
