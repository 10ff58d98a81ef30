"""Edits of a JSON object that keep every byte they can."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import Any

from .._base.data import Table, same, unverified
from .._base.errors import ContentError
from .._base.strict_json import SPACE, parse
from .._base.text import line_number, skip
from .brackets import BracketEditor, Item

__all__ = ["line_of", "parse", "rewrite"]

_SEPARATOR = re.compile(r"[ \t\r\n]*[,:]?[ \t\r\n]*")
_FIRST_INDENT = re.compile(r'[\r\n]([ \t]*)"')
_DECODER = json.JSONDecoder()


def rewrite(text: str, old: Table, new: Table) -> str:
    """Change `text`, which parses to `old`, so that it parses to `new`."""
    if same(old, new):
        return text
    editor = _Editor(text)
    start, end = skip(SPACE, text, 0), len(text.rstrip())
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
    editor = _Editor(text)
    start = skip(SPACE, text, 0)
    line = None
    for step in path:
        members = editor.items(start) if text.startswith("{", start) else []
        item = next((item for item in members if item.key == (step,)), None)
        if item is None:
            break
        start = item.value_start
        line = line_number(text, item.start)
    return line


class _Editor(BracketEditor):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        first = _FIRST_INDENT.search(text)
        self.step = first[1] if first else self.step

    def items(self, start: int) -> list[Item]:
        text = self.text
        items = []
        position = skip(SPACE, text, start + 1)
        while text[position] not in "]}":
            key: tuple[str, ...] = ()
            value_start = position
            if text[start] == "{":
                name, name_end = _DECODER.raw_decode(text, position)
                key = (name,)
                value_start = skip(_SEPARATOR, text, name_end)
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
