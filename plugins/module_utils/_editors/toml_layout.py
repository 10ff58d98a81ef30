"""The habits of a TOML file: where a new line belongs, and how it is indented and spelled."""

from __future__ import annotations

import re
from collections import defaultdict
from functools import cached_property

from .._base.data import KeyPath
from .._base.text import indent_at, line_start
from .toml_scan import Entry, Section
from .toml_values import ValueEditor

_COMMENT_LINE = re.compile(r"([ \t]*)#[^\n]*\n")
_COMMENTED_HEADER = re.compile(r"[ \t]*#[ \t]*\[")
_BLANK_OR_END = re.compile(r"[ \t]*(?:\r?\n|\Z)")


class Layout:
    """The layout of a text that ends with a line end, or is empty."""

    def __init__(self, text: str, sections: list[Section]) -> None:
        self.text = text
        self.sections = sections
        self.section_at = {section.path: section for section in sections}
        self.entry_at = {entry.path: entry for section in sections for entry in section.entries}
        self.sections_within: dict[KeyPath, list[Section]] = defaultdict(list)
        self.dotted_within: dict[KeyPath, list[tuple[Section, Entry]]] = defaultdict(list)
        for section in sections:
            for length in range(len(section.path) + 1):
                self.sections_within[section.path[:length]].append(section)
            for entry in section.entries:
                for length in range(len(section.path) + 1, len(entry.path)):
                    self.dotted_within[entry.path[:length]].append((section, entry))

        starts = [text[entry.value_start] for entry in self.entry_at.values()]
        starts += [part[0] for section in sections for part in section.spelling]
        self.values = ValueEditor(text, single_quotes=starts.count("'") > starts.count('"'))
        self.newline = self.values.newline
        filled = next((section for section in sections[1:] if section.entries), None)
        self.key_step = self.indent(filled.entries[0]).removeprefix(self.indent(filled)) if filled else ""
        self.table_step = self._table_step()
        spaced = [self.blank_line_before(self.above_comments(section)) > 0 for section in sections[2:]]
        self.gap = self.newline if any(spaced) or not spaced else ""

    def indent(self, line: Section | Entry) -> str:
        return indent_at(self.text, line.start) if line.path else ""

    def key_indent(self, section: Section) -> str:
        if section.entries:
            return self.indent(section.entries[-1])
        return self.indent(section) + self.key_step if section.path else ""

    def header_indent(self, path: KeyPath) -> str:
        """Indent a header as a sibling is, or else one step in from the nearest table around it."""
        names = _names(path)
        parent = path[: -2 if isinstance(path[-1], int) else -1]
        for section in reversed(self.sections_within.get(parent, [])):
            if len(_names(section.path)) == len(names):
                return self.indent(section)
        around = self._around(path)
        return self.indent(around) + self.table_step if around else ""

    def header(self, path: KeyPath) -> str:
        """Write the header for `path`, with the parts that the file already has spelled as it spells them."""
        known: tuple[str, ...] = ()
        for length in range(len(path), 0, -1):
            if self.sections_within.get(path[:length]):
                known = self.sections_within[path[:length]][0].spelling[: len(_names(path[:length]))]
                break
        name = ".".join([*known, *map(self.values.key, _names(path)[len(known) :])])
        return f"[[{name}]]" if isinstance(path[-1], int) else f"[{name}]"

    def after(self, line: Section | Entry) -> int:
        """Find the offset after a statement or section, and after the comments that trail it."""
        if not line.path and not line.end:
            return self.above_comments(self.sections[1]) if len(self.sections) > 1 else len(self.text)
        last = line.entries[-1] if isinstance(line, Section) and line.entries else line
        position = line.end
        comments = []
        while (comment := _COMMENT_LINE.match(self.text, position)) and not _COMMENTED_HEADER.match(comment[0]):
            comments.append(comment)
            position = comment.end()
        if _BLANK_OR_END.match(self.text, position):
            return position
        # Comments that run on into another statement describe that one, unless they hang deeper than both.
        depth = max(len(self.indent(last)), len(indent_at(self.text, position)))
        return next((comment.start() for comment in comments if len(comment[1]) <= depth), position)

    def above_comments(self, section: Section) -> int:
        """Find the offset of a header, or of the comments right above it."""
        index = self._index[section.path]
        floor = self.after(self.sections[index - 1]) if self.sections[index - 1].end else 0
        position = section.start
        while position > floor and _COMMENT_LINE.match(self.text, line_start(self.text, position - 1)):
            position = line_start(self.text, position - 1)
        return position

    def blank_line_before(self, offset: int) -> int:
        """Measure the blank line that ends at `offset`. It is 0 where there is none."""
        start = line_start(self.text, offset - 1) if offset else 0
        return 0 if self.text[start:offset].strip() else offset - start

    @cached_property
    def _index(self) -> dict[KeyPath, int]:
        return {section.path: index for index, section in enumerate(self.sections)}

    def _around(self, path: KeyPath) -> Section | None:
        outer = (self.section_at.get(path[:length]) for length in range(len(path) - 1, 0, -1))
        return next((section for section in outer if section), None)

    def _table_step(self) -> str:
        for section in self.sections[1:]:
            if around := self._around(section.path):
                return self.indent(section).removeprefix(self.indent(around))
        return ""


def _names(path: KeyPath) -> list[str]:
    return [step for step in path if isinstance(step, str)]
