"""Slurm's files under edit: read with their includes, and written only if all of them can be."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

from ..._base import files
from ..._base.config_file import ConfigFile, editing
from ..._base.errors import GpufleetError
from ..._base.run import Run
from .document_text import Document


class SlurmFiles:
    """Paths are those of the booted system, which is under `root`."""

    def __init__(self, run: Run, root: str, stack: ExitStack) -> None:
        self.run, self.root, self._stack = run, root, stack
        self._files: dict[str, ConfigFile] = {}

    def document(self, path: str, cluster: str = "") -> Document:
        return Document(path, self.read, cluster)

    def read(self, path: str) -> str | None:
        file = self._open(path, create=False)
        if file.encoding.mark:
            raise GpufleetError(
                f"{file.path}, line 1: Slurm cannot read a byte order mark. Save the file as plain UTF-8."
            )
        return file.text if file.existed else None

    def save(self, texts: Mapping[str, str]) -> None:
        changed = {path: text for path, text in texts.items() if text != self._open(path, create=False).text}
        for path in changed:
            files.check_writable(self._files[path].real)
        for path, text in changed.items():
            file = self._files[path] if self._files[path].existed else self._open(path, create=True)
            file.save_for_undo(text)

    def remove(self, path: str) -> None:
        self._open(path, create=False).save(None)

    def _open(self, path: str, *, create: bool) -> ConfigFile:
        if create or path not in self._files:
            opening = editing(self.run, files.under(self.root, path), lambda: create, self.root, strict=False)
            self._files[path] = self._stack.enter_context(opening)
        return self._files[path]

    def inside(self, path: str) -> str:
        """Turn a whole path, as the editors take it, into the booted system's."""
        files.resolve(path, self.root)  # which refuses a path outside the root
        return os.path.normpath(os.path.join("/", os.path.relpath(path, self.root)))


@contextmanager
def opened(run: Run, root: str = "/") -> Iterator[SlurmFiles]:
    with ExitStack() as stack:
        yield SlurmFiles(run, root, stack)
