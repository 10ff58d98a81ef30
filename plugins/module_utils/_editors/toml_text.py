"""TOML documents: parsing, and edits that splice the text and are verified by the real parser."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from .._base.data import KeyPath, Table, aligned, same, unverified
from .._base.errors import ContentError
from .._base.text import line_number, lookalike_hint, newline_of, skip
from . import toml_scan
from .toml_layout import Layout

_PLACE = re.compile(r" \(at (?:line (\d+), column (\d+)|end of document)\)")
# Text inserted at one offset goes in this order, so that each key stays under its own header.
_KEYS, _TABLES, _HEADER_ABOVE = range(3)
_MAX_PASSES = 8
_BLANK_LINE = re.compile(r"[ \t]*\r?\n")


class _Splice(NamedTuple):
    start: int
    end: int
    text: str = ""
    order: tuple[int, int] = (_KEYS, 0)


def parse(text: str) -> Table:
    # The scan comes first because it stops at the depth limit, where the parser would labour on.
    with suppress(toml_scan.UnscannableError):
        toml_scan.sections(text)
    try:
        return toml_scan.loads(text)
    except ValueError as error:
        place = _PLACE.search(str(error))
        if place and place[1]:
            line, column = int(place[1]), int(place[2])
        else:
            line, column = line_number(text.rstrip(), len(text)), 0
        character = text.split("\n")[line - 1][column - 1 : column] if column else ""
        remedy = lookalike_hint(character) or " Correct the file and run again."
        raise ContentError(f"not valid TOML: {_PLACE.sub('', str(error))}.{remedy}", line, column) from error


def parse_value(source: str) -> Any:
    """Parse one value in TOML's own syntax."""
    table = parse(f"value = {source}")
    if len(table) != 1:
        raise ContentError("more than one value.")
    return table["value"]


def line_of(text: str, path: KeyPath) -> int | None:
    sections = toml_scan.sections(text)
    lines: list[toml_scan.Section | toml_scan.Entry] = [*sections[1:], *(e for s in sections for e in s.entries)]
    found = (line for line in lines if line.path[: len(path)] == path or line.path == path[: len(line.path)])
    best = max(found, key=lambda line: min(len(line.path), len(path)), default=None)
    return line_number(text, best.start) if best else None


def rewrite(text: str, old: Table, new: Table) -> str:
    """Change `text`, which parses to `old`, so that it parses to `new`."""
    if same(old, new):
        return text
    added_end = newline_of(text) if text and not text.endswith("\n") else ""
    result = text + added_end
    # Removals take a pass of their own, since they change where new lines belong.
    for _round in range(_MAX_PASSES):
        result = _Pass(result).apply(old, new)
        try:
            old = toml_scan.loads(result)
        except ValueError as error:
            raise unverified() from error
        if same(old, new):
            return re.sub(r"\r?\n\Z", "", result) if added_end else result
    raise unverified()


class _Pass:
    def __init__(self, text: str) -> None:
        self.layout = Layout(text, toml_scan.sections(text))
        self.changes: list[_Splice] = []
        self.removals: list[_Splice] = []
        self.insertions: list[_Splice] = []

    def apply(self, old: Table, new: Table) -> str:
        self._compare((), old, new)
        text = self.layout.text
        parts = []
        position = 0
        splices = self.changes + (self.removals or self.insertions)
        for splice in sorted(splices, key=lambda splice: (splice.start, splice.order)):
            parts += [text[position : splice.start], splice.text]
            position = max(position, splice.end)
        result = "".join(parts) + text[position:]
        return result if text else result.lstrip("\r\n")

    def _compare(self, path: KeyPath, old: Any, new: Any) -> None:
        if entry := self.layout.entry_at.get(path):
            if not same(old, new):
                value = self.layout.values.rewrite(entry.value_start, entry.value_end, old, new, None)
                self.changes.append(_Splice(entry.value_start, entry.value_end, value))
        elif isinstance(old, dict) and isinstance(new, dict):
            for key, value in old.items():
                if key in new:
                    self._compare((*path, key), value, new[key])
                else:
                    self._remove((*path, key))
            if added := {key: value for key, value in new.items() if key not in old}:
                self._add(path, added)
        elif isinstance(old, list) and _is_table_array(new):
            self._compare_table_array(path, old, new)
        else:
            self._remove(path)

    def _compare_table_array(self, path: KeyPath, old: list[Table], new: list[Table]) -> None:
        layout = self.layout
        previous = None
        for before, after in aligned(old, new):
            if before is not None:
                previous = (*path, before)
                if after is None:
                    self._remove(previous)
                else:
                    self._compare(previous, old[before], new[after])
            elif after is not None:
                blocks = self._blocks((*path, 0), new[after], layout.header_indent((*path, 0)))
                if previous is None:
                    self._insert_above(layout.sections_within[path][0], blocks, len(path) + 1)
                else:
                    self._insert_below(layout.after(layout.sections_within[previous][-1]), blocks, len(path))

    def _remove(self, path: KeyPath) -> None:
        """Take out statements only: comments on lines of their own stay."""
        layout = self.layout
        entries = [entry for _unused, entry in layout.dotted_within.get(path, [])]
        if path in layout.entry_at:
            entries.append(layout.entry_at[path])
        for section in layout.sections_within.get(path, []):
            self.removals.append(_Splice(section.start - layout.blank_line_before(section.start), section.header_end))
            entries += section.entries
        for entry in entries:
            # Where the entry stood alone between gaps, one of them goes with it.
            alone = not entry.start or layout.blank_line_before(entry.start)
            end = skip(_BLANK_LINE, layout.text, entry.end) if alone and len(entry.path) == 1 else entry.end
            self.removals.append(_Splice(entry.start, end))

    def _add(self, path: KeyPath, added: Table) -> None:
        layout = self.layout
        if path in layout.dotted_within:
            self._add_dotted(path, added)
            return
        keys = {key: value for key, value in added.items() if not _needs_header(value)}
        section = layout.section_at.get(path)
        if keys and section:
            offset = layout.after(section)
            lines = self._lines(keys, layout.key_indent(section))
            above_first_header = not section.end and offset < len(layout.text)
            self.insertions.append(_Splice(offset, offset, lines + (layout.gap if above_first_header else "")))
        elif keys:
            first = layout.sections_within[path][0]
            self._insert_above(first, self._blocks(path, keys, layout.header_indent(path)), len(path))

        offset = layout.after(layout.sections_within[path][-1]) if path else len(layout.text)
        for key, value in added.items():
            if key not in keys:
                indent = layout.header_indent((*path, key))
                self._insert_below(offset, self._child_blocks((*path, key), value, indent), len(path))

    def _add_dotted(self, path: KeyPath, added: Table) -> None:
        """Add dotted keys to a table that dotted keys define, since it may not get a header."""
        layout = self.layout
        section, entry = layout.dotted_within[path][-1]
        prefix = layout.indent(entry) + "".join(f"{part}." for part in entry.spelling[: len(path) - len(section.path)])
        offset = layout.after(entry)
        self.insertions.append(_Splice(offset, offset, self._lines(added, prefix)))

    def _insert_below(self, offset: int, blocks: Iterator[str], depth: int) -> None:
        text = "".join(self.layout.gap + block for block in blocks)
        self.insertions.append(_Splice(offset, offset, text, (_TABLES, -depth)))

    def _insert_above(self, section: toml_scan.Section, blocks: Iterator[str], depth: int) -> None:
        offset = self.layout.above_comments(section)
        text = "".join(block + self.layout.gap for block in blocks)
        self.insertions.append(_Splice(offset, offset, text, (_HEADER_ABOVE, depth)))

    def _lines(self, keys: Table, prefix: str) -> str:
        layout = self.layout
        return "".join(
            prefix + layout.values.member((key,), value, None) + layout.newline for key, value in keys.items()
        )

    def _child_blocks(self, path: KeyPath, value: Any, indent: str) -> Iterator[str]:
        if isinstance(value, dict):
            yield from self._blocks(path, value, indent)
        else:
            for table in value:
                yield from self._blocks((*path, 0), table, indent)

    def _blocks(self, path: KeyPath, table: Table, indent: str) -> Iterator[str]:
        """Write a header with its keys, then those of the tables inside. A table of tables needs no header."""
        layout = self.layout
        keys = {key: value for key, value in table.items() if not _needs_header(value)}
        if keys or not table or isinstance(path[-1], int):
            yield indent + layout.header(path) + layout.newline + self._lines(keys, indent + layout.key_step)
            indent += layout.table_step
        for key, value in table.items():
            if key not in keys:
                yield from self._child_blocks((*path, key), value, indent)


def _is_table_array(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) for item in value)


def _needs_header(value: Any) -> bool:
    return isinstance(value, dict) or _is_table_array(value)
