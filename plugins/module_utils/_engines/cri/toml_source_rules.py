"""Plans edits across the several TOML files that a daemon loads in order."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..._base.data import MISSING, KeyPath, Table, is_exactly, lookup, merged, nested, show, without
from ..._base.errors import GpufleetError

_TYPE_NAMES = {dict: "a table", list: "an array", str: "a string", int: "a whole number", bool: "true or false"}


class SourceError(GpufleetError):
    """A fault at one key of one file. Whoever has the file's text adds the line."""

    def __init__(self, path: str, key: KeyPath, message: str) -> None:
        super().__init__(message)
        self.path, self.key = path, key


class Sources:
    def __init__(self, tables: Mapping[str, Table]) -> None:
        self.tables = dict(tables)  # in load order
        self.warnings: list[str] = []

    def get(self, path: str, key: KeyPath, kind: type) -> Any:
        """Read a value, or None. One of another type, there or on the way, is refused."""
        for length in range(1, len(key) + 1):
            part = key[:length]
            value = lookup(self.tables[path], part)
            wanted = kind if length == len(key) else dict
            if value is not None and not is_exactly(value, wanted):
                raise SourceError(path, part, f"{show(part)} must be {_TYPE_NAMES[wanted]}. Correct it.")
        return lookup(self.tables[path], key)

    def put(self, path: str, key: tuple[str, ...], value: Any) -> None:
        self.tables[path] = merged(self.tables[path], nested(key, value))

    def remove(self, path: str, key: KeyPath) -> None:
        if lookup(self.tables[path], key, MISSING) is not MISSING:
            self.tables[path] = without(self.tables[path], key, prune=True)
