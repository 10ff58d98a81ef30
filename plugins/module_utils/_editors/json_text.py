"""JSON objects: strict parsing, and edits that keep every byte they can."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import Any

from .._base.data import MAX_DEPTH, TOO_DEEP, Table, same, unverified
from .._base.errors import ContentError
from .._base.text import error_at, line_number, lookalike_hint, skip
from .brackets import BracketEditor, Item

_STRING = r'"[^"\\]*(?:\\.[^"\\]*)*"?'
_STRING_OR_BRACKET = re.compile(_STRING + r"|[\[\]{}]", re.S)
_STRING_OR_NON_NUMBER = re.compile(_STRING + r"|NaN|-?Infinity|\d{1000}", re.S)
_SPACE = re.compile(r"[ \t\r\n]*")
_SEPARATOR = re.compile(r"[ \t\r\n]*[,:]?[ \t\r\n]*")
_FIRST_INDENT = re.compile(r'[\r\n]([ \t]*)"')
_DECODER = json.JSONDecoder()


class _RepeatedKeyError(Exception):
    pass


def parse(text: str) -> Table:
    """Blank text is an empty object, as it is to Docker."""
    if skip(_SPACE, text, 0) == len(text):
        return {}
    _check_depth(text)
    try:
        data = json.loads(text, object_pairs_hook=_without_repeats, parse_constant=int)
    except json.JSONDecodeError as error:
        raise _explained(text, error) from error
    except _RepeatedKeyError:
        raise _repeated_key(text) from None
    except ValueError as error:
        offset = next((m.start() for m in _STRING_OR_NON_NUMBER.finditer(text) if m[0][0] != '"'), 0)
        raise error_at(text, offset, "not a number that JSON readers accept. Correct it.") from error
    if not isinstance(data, dict):
        raise error_at(text, skip(_SPACE, text, 0), "the top level must be an object. Put the settings inside { }.")
    return data


def rewrite(text: str, old: Table, new: Table) -> str:
    """`text`, which parses to `old`, changed to parse to `new`."""
    if same(old, new):
        return text
    editor = _Editor(text)
    start, end = skip(_SPACE, text, 0), len(text.rstrip())
    if end == 0:
        result = editor.value(new, "") + editor.newline
    else:
        result = text[:start] + editor.rewrite(start, end, old, new, "") + text[end:]
    try:
        if same(parse(result), new):
            return result
    except ContentError as error:
        raise unverified() from error
    raise unverified()


def line_of(text: str, path: Sequence[str | int]) -> int | None:
    editor, start, line = _Editor(text), skip(_SPACE, text, 0), None
    for step in path:
        members = editor.items(start) if text.startswith("{", start) else []
        item = next((item for item in members if item.key == (step,)), None)
        if item is None:
            break
        start, line = item.value_start, line_number(text, item.start)
    return line


class _Editor(BracketEditor):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        first = _FIRST_INDENT.search(text)
        self.step = first[1] if first else self.step

    def items(self, start: int) -> list[Item]:
        text, items = self.text, []
        position = skip(_SPACE, text, start + 1)
        while text[position] not in "]}":
            key: tuple[str, ...] = ()
            value_start = position
            if text[start] == "{":
                name, name_end = _DECODER.raw_decode(text, position)
                key, value_start = (name,), skip(_SEPARATOR, text, name_end)
            end = _DECODER.raw_decode(text, value_start)[1]
            items.append(Item(position, key, value_start, end))
            position = skip(_SEPARATOR, text, end)
        return items

    def value(self, value: Any, indent: str | None, replaces: str = "") -> str:
        plain_list = isinstance(value, list) and not any(isinstance(item, (dict, list)) for item in value)
        step = None if indent is None or plain_list else self.step
        try:
            written = json.dumps(value, indent=step, ensure_ascii=False, allow_nan=False)
        except ValueError as error:
            raise ContentError(f"JSON has no way to write {value!r}. Use a finite number.") from error
        return written.replace("\n", self.newline + (indent or ""))

    def member(self, key: tuple[str, ...], value: Any, indent: str | None) -> str:
        return f"{self.value(key[0], None)}: {self.value(value, indent)}"


def _without_repeats(pairs: list[tuple[str, Any]]) -> Table:
    table = dict(pairs)
    if len(table) < len(pairs):
        raise _RepeatedKeyError
    return table


def _check_depth(text: str) -> None:
    depth = 0
    for token in _STRING_OR_BRACKET.finditer(text):
        depth += (token[0] in "[{") - (token[0] in "]}")
        if depth > MAX_DEPTH:
            raise error_at(text, token.start(), TOO_DEEP)


def _repeated_key(text: str) -> ContentError:
    scopes: list[dict[str, int]] = []
    for token in _STRING_OR_BRACKET.finditer(text):
        if token[0] in "[{":
            scopes.append({})
        elif token[0] in "]}":
            scopes.pop()
        elif text.startswith(":", skip(_SPACE, text, token.end())):
            first = scopes[-1].setdefault(json.loads(token[0]), token.start())
            if first != token.start():
                lines = f"line {line_number(text, first)} and line {line_number(text, token.start())}"
                message = f"{token[0]} is set twice, on {lines}, and readers differ on which counts. Join the two."
                return error_at(text, token.start(), message)
    return ContentError("a key is set twice. Join the two.")


def _explained(text: str, error: json.JSONDecodeError) -> ContentError:
    offset, before = error.pos, text[: error.pos].rstrip()
    here = text[offset : offset + 1]
    if here in ("]", "}") and before.endswith(","):
        return error_at(text, len(before) - 1, "a trailing comma, which JSON does not allow. Delete it.")
    if "trailing comma" in error.msg:  # Python 3.13 and newer point at the comma themselves
        return error_at(text, offset, "a trailing comma, which JSON does not allow. Delete it.")
    if here in ("#", "/"):
        return error_at(text, offset, "a comment, which JSON does not allow. Delete it.")
    if error.msg == "Extra data" and not lookalike_hint(here):
        return error_at(text, offset, "more text after the top-level object. Move its settings into that object.")
    remedy = lookalike_hint(here) or " Correct the file and run again."
    return error_at(text, offset, f"not valid JSON: {error.msg.removesuffix(' at')}.{remedy}")
