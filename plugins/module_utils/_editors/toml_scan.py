"""Where things stand in a TOML text. What they mean is the real parser's business."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .._base.data import MAX_DEPTH, TOO_DEEP, KeyPath, Table
from .._base.errors import ContentError, GpufleetError
from .._base.text import error_at, line_start, skip
from .brackets import Item

_BASIC = r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"'
_LITERAL = r"'[^'\n]*'"
_KEY_PART = re.compile(rf"[ \t]*([A-Za-z0-9_-]+|{_BASIC}|{_LITERAL})[ \t]*")
_SCALAR = re.compile(
    r'"""[^"\\]*(?:(?:\\[\s\S]|"(?!""))[^"\\]*)*"{3,5}'
    r"|'''[\s\S]*?'{3,5}"
    rf"|{_BASIC}|{_LITERAL}"
    r"|\d{4}-\d\d-\d\d \d\d:[\w:.+-]+"
    r"|[\w:.+-]+"
)
_EQUALS = re.compile(r"=[ \t]*")
_BLANKS = re.compile(r"[ \t\r\n]*(?:#[^\n]*[ \t\r\n]*)*")
_REST_OF_LINE = re.compile(r"[^\n]*\n?")


class UnscannableError(ContentError):
    """Bad syntax, which the real parser describes better."""


class Entry(NamedTuple):
    """A `key = value` statement; `start` and `end` enclose its whole lines."""

    path: KeyPath
    spelling: tuple[str, ...]
    start: int
    value_start: int
    value_end: int
    end: int


@dataclass
class Section:
    """A header and the statements below it. In `path`, numbers count the tables of an array."""

    path: KeyPath
    spelling: tuple[str, ...] = ()
    start: int = 0
    header_end: int = 0
    entries: list[Entry] = field(default_factory=list)

    @property
    def end(self) -> int:
        return self.entries[-1].end if self.entries else self.header_end


def loads(text: str) -> Table:
    # Imported late: before Python 3.11 the parser is the controller's tomli, which arrives with the arguments.
    parser: Any
    try:
        import tomllib

        parser = tomllib
    except ImportError:
        try:
            import tomli
        except ImportError as error:
            raise GpufleetError(
                "This Python has no TOML parser. On the Ansible controller, run: pip install tomli"
            ) from error
        parser = tomli
    table: Table = parser.loads(text)
    return table


def sections(text: str) -> list[Section]:
    """List all sections in file order, beginning with the one that has no header."""
    found = [Section(())]
    array_lengths: dict[KeyPath, int] = {}
    position = skip(_BLANKS, text, 0)
    while position < len(text):
        start = line_start(text, position)
        if text[position] == "[":
            is_array = text.startswith("[[", position)
            spelling, position = _key(text, position + (2 if is_array else 1), 1)
            end = skip(_REST_OF_LINE, text, position)
            found.append(Section(_header_path(spelling, array_lengths, is_array=is_array), spelling, start, end))
        else:
            section = found[-1]
            spelling, value_start, value_end = _pair(text, position, len(section.path))
            end = skip(_REST_OF_LINE, text, value_end)
            path = (*section.path, *map(unquoted, spelling))
            section.entries.append(Entry(path, spelling, start, value_start, value_end, end))
        position = skip(_BLANKS, text, end)
    return found


def items(text: str, start: int, depth: int = 0) -> tuple[list[Item], int]:
    """Return the items of the array or inline table at `start`, and the offset after it."""
    if depth >= MAX_DEPTH:
        raise error_at(text, start, TOO_DEEP)
    found = []
    position = skip(_BLANKS, text, start + 1)
    while not text.startswith(("]", "}"), position):
        if text[start] == "{":
            spelling, value_start, end = _pair(text, position, depth)
            found.append(Item(position, tuple(map(unquoted, spelling)), value_start, end))
        else:
            end = _value_end(text, position, depth + 1)
            found.append(Item(position, (), position, end))
        position = skip(_BLANKS, text, end)
        if text.startswith(",", position):
            position = skip(_BLANKS, text, position + 1)
    return found, position + 1


def unquoted(part: str) -> str:
    if part[0] == '"' and "\\" in part:
        try:
            return next(iter(loads(f"{part} = 0")))
        except ValueError as error:
            raise UnscannableError("a bad escape in a key.") from error
    return part[1:-1] if part[0] in "\"'" else part


def _header_path(spelling: tuple[str, ...], array_lengths: dict[KeyPath, int], *, is_array: bool) -> KeyPath:
    path: KeyPath = ()
    for count, part in enumerate(spelling, 1):
        path += (unquoted(part),)
        if is_array and count == len(spelling):
            array_lengths[path] = array_lengths.get(path, 0) + 1
        if path in array_lengths:
            path += (array_lengths[path] - 1,)
    return path


def _key(text: str, position: int, depth: int) -> tuple[tuple[str, ...], int]:
    parts = []
    while match := _KEY_PART.match(text, position):
        parts.append(match[1])
        if depth + len(parts) > MAX_DEPTH:
            raise error_at(text, position, TOO_DEEP)
        if not text.startswith(".", match.end()):
            return tuple(parts), match.end()
        position = match.end() + 1
    raise UnscannableError("a key was expected.")


def _pair(text: str, position: int, depth: int) -> tuple[tuple[str, ...], int, int]:
    spelling, position = _key(text, position, depth)
    value_start = skip(_EQUALS, text, position)
    if value_start == position:
        raise UnscannableError("= was expected.")
    return spelling, value_start, _value_end(text, value_start, depth + len(spelling))


def _value_end(text: str, position: int, depth: int) -> int:
    if text.startswith(("[", "{"), position):
        return items(text, position, depth)[1]
    end = skip(_SCALAR, text, position)
    if end == position:
        raise UnscannableError("a value was expected.")
    return end
