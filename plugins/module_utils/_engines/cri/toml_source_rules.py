"""Several TOML files that a daemon loads in order, and edits planned across them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..._base.data import MISSING, KeyPath, Table, lookup, merged, nested, show, without
from ..._base.errors import GpufleetError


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
        """None where it is not set. A value of another type, there or on the way, is refused."""
        for length in range(1, len(key) + 1):
            value, wanted = lookup(self.tables[path], key[:length]), kind if length == len(key) else dict
            if value is not None and type(value) is not wanted:
                names = {
                    dict: "a table",
                    list: "an array",
                    str: "a string",
                    int: "a whole number",
                    bool: "true or false",
                }
                raise SourceError(path, key[:length], f"{show(key[:length])} must be {names[wanted]}. Correct it.")
        return lookup(self.tables[path], key)

    def put(self, path: str, key: tuple[str, ...], value: Any) -> None:
        self.tables[path] = merged(self.tables[path], nested(key, value))

    def remove(self, path: str, key: KeyPath) -> None:
        if lookup(self.tables[path], key, MISSING) is not MISSING:
            self.tables[path] = without(self.tables[path], key, prune=True)
