"""Reads the table in which dnf shows a transaction."""

from __future__ import annotations

import re
from typing import NamedTuple

_SECTION = re.compile(r"^(Installing|Upgrading|Downgrading|Reinstalling|Removing)[^\n]*:\n((?: [^\n]*\n)+)", re.M)
# A cell that is too wide pushes the rest of its row onto the next line.
_ROW = re.compile(r"^ (\S+)\s+\S+\s+(?:\d+:)?(\S+)\s+\S+\s+[\d.]+ +[kMG]? *$", re.M)
_REPLACED = re.compile(r"^ +replacing +(\S+)\.\w+ +(?:\d+:)?(\S+)", re.M)


class Row(NamedTuple):
    name: str
    version: str
    is_removal: bool


def transaction(output: str) -> list[Row]:
    rows = [
        Row(name, version, verb == "Removing")
        for verb, table in _SECTION.findall(output)
        for name, version in _ROW.findall(table)
    ]
    arriving = {row.name for row in rows if not row.is_removal}
    return rows + [Row(name, version, True) for name, version in _REPLACED.findall(output) if name not in arriving]
