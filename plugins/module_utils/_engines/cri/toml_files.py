"""Edits the several TOML files of one daemon together."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from ..._base import files
from ..._base.config_file import ConfigFile, editing
from ..._base.data import Table
from ..._base.errors import ContentError, about
from ..._base.run import Run
from ..._editors import toml_text
from ..._toolkit.api import toml_config
from .toml_source_rules import SourceError, Sources


class TomlFiles:
    def __init__(self, run: Run, root: str, stack: ExitStack) -> None:
        self.run, self.root, self._stack = run, root, stack
        self.files: dict[str, ConfigFile] = {}
        self.tables: dict[str, Table] = {}

    def open(self, path: str, *, create: bool = False, aside: str | None = None) -> ConfigFile:
        """Open a file. Its directory stays locked until all the files are closed."""
        self.files[path] = self._stack.enter_context(editing(self.run, path, lambda: create, self.root, aside=aside))
        return self.files[path]

    def parse(self, path: str) -> Table:
        with about(path):
            self.tables[path] = toml_config.read(self.files[path])
        return self.tables[path]

    def save(self, planned: Sources, validate: Callable[[dict[str, str]], None] | None = None, ours: str = "") -> None:
        """Write all the files that change, or none if one cannot be. `ours` is removed once it holds nothing."""
        texts = {}
        for path, old in self.tables.items():
            with about(path):
                text = toml_text.rewrite(self.files[path].text, old, planned.tables[path])
            if text != self.files[path].text:
                files.check_writable(self.files[path].real)
                texts[path] = text
        if texts and validate:
            validate({path: texts.get(path, self.files[path].text) for path in self.tables})
        self.run.warnings += planned.warnings
        for path, text in texts.items():
            self.run.remember_settings(path, self.tables[path], planned.tables[path])
            with about(path):
                self.files[path].save(None if path == ours and not text.strip() else text)

    @property
    def changed(self) -> list[ConfigFile]:
        return [file for path, file in self.files.items() if path in self.run.written]


@contextmanager
def opened(run: Run, root: str) -> Iterator[TomlFiles]:
    with ExitStack() as stack:
        group = TomlFiles(run, root, stack)
        try:
            yield group
        except SourceError as error:
            with about(error.path):
                raise ContentError(str(error), toml_text.line_of(group.files[error.path].text, error.key)) from error
