"""Editing a bracketed, comma-separated value in place: JSON's objects and arrays, TOML's inline ones."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._base.data import MISSING, Table, aligned, lookup, same
from .._base.text import indent_at, newline_of, skip

_UP_TO_COMMA = re.compile(r"(?:[ \t\r\n]|#[^\n]*\n)*,")
_COMMENT = re.compile(r"[ \t]*#[^\r\n]*")


class Item(NamedTuple):
    start: int
    key: tuple[str, ...]  # empty in an array; several parts for a dotted key
    value_start: int
    end: int


@dataclass
class _Piece:
    """An item with the text that travels with it."""

    lead: str
    body: str | None  # None once removed
    comma: str = ""
    comment: str = ""


class BracketEditor(ABC):
    step = "  "

    def __init__(self, text: str) -> None:
        self.text = text
        self.newline = newline_of(text)

    @abstractmethod
    def items(self, start: int) -> list[Item]:
        """List the items between the bracket at `start` and its partner."""

    @abstractmethod
    def value(self, value: Any, indent: str | None, replaces: str = "") -> str:
        """Write a new value, on one line where `indent` is None."""

    @abstractmethod
    def member(self, key: tuple[str, ...], value: Any, indent: str | None) -> str:
        """Write a new key with its value."""

    def rewrite(self, start: int, end: int, old: Any, new: Any, indent: str | None) -> str:
        """Change the value between `start` and `end` no more than it takes to mean `new`."""
        source = self.text[start:end]
        if same(old, new):
            return source
        if type(old) is not type(new) or not isinstance(old, (dict, list)) or len(source) == 2:
            return self.value(new, indent, source)
        if not source[1:-1].strip():
            return self.value(new, indent if "\n" in source else None)[:-1].rstrip() + source[1:]

        items = self.items(start)
        opening = skip(_COMMENT, self.text, start + 1)
        pieces, position = self._split(items, opening)
        closing = self.text[position:end]
        trailing_comma = bool(pieces and pieces[-1].comma)
        lead = self._lead_for_new(pieces, start)
        inner = lead.lstrip("\r\n") if lead.startswith(self.newline) else None

        if isinstance(old, dict):
            result = self._edit_table(items, pieces, old, new, lead, inner)
        else:
            result = self._edit_array(items, pieces, old, new, lead, inner)
        first_lead = pieces[0].lead if pieces else lead
        return self._join(self.text[start:opening], result, closing, first_lead, trailing_comma=trailing_comma)

    def _split(self, items: list[Item], position: int) -> tuple[list[_Piece], int]:
        text = self.text
        pieces = []
        for item in items:
            comma_end = skip(_UP_TO_COMMA, text, item.end)
            comment_end = skip(_COMMENT, text, comma_end)
            cuts = (position, item.start, item.end, comma_end, comment_end)
            pieces.append(_Piece(*(text[left:right] for left, right in zip(cuts, cuts[1:]))))
            position = comment_end
        return pieces, position

    def _lead_for_new(self, pieces: list[_Piece], start: int) -> str:
        if not pieces:
            return self.newline + indent_at(self.text, start) + self.step
        for piece in reversed(pieces):
            indent = piece.lead.lstrip("\r").rpartition("\n")[2]
            if indent != piece.lead:
                return self.newline + indent
        return pieces[-1].lead if len(pieces) > 1 else " "

    def _changed(self, item: Item, old: Any, new: Any, inner: str | None) -> str:
        return self.text[item.start : item.value_start] + self.rewrite(item.value_start, item.end, old, new, inner)

    def _edit_table(
        self, items: list[Item], pieces: list[_Piece], old: Table, new: Table, lead: str, inner: str | None
    ) -> list[_Piece]:
        kept = set()
        for item, piece in zip(items, pieces):
            wanted = lookup(new, item.key, MISSING)
            piece.body = None if wanted is MISSING else self._changed(item, lookup(old, item.key), wanted, inner)
            if piece.body is not None:
                kept.add(item.key)
        opened = {key[:length] for key in kept for length in range(1, len(key))}
        return pieces + [_Piece(lead, self.member(*member, inner)) for member in _unwritten(new, (), kept, opened)]

    def _edit_array(
        self, items: list[Item], pieces: list[_Piece], old: list[Any], new: list[Any], lead: str, inner: str | None
    ) -> list[_Piece]:
        result = []
        for before, after in aligned(old, new):
            if before is not None:
                piece = pieces[before]
                piece.body = None if after is None else self._changed(items[before], old[before], new[after], inner)
                result.append(piece)
            elif after is not None:
                result.append(_Piece(lead, self.value(new[after], inner)))
        if pieces and result[0] is not pieces[0] and "\n" not in pieces[0].lead:
            result[0].lead, pieces[0].lead = pieces[0].lead, lead
        return result

    def _join(self, opening: str, pieces: list[_Piece], closing: str, first_lead: str, *, trailing_comma: bool) -> str:
        live = [piece for piece in pieces if piece.body is not None]
        parts = [opening]
        in_comment = "#" in opening

        def put(space: str) -> None:
            parts.append(self.newline + space if in_comment and not space.startswith(("\r", "\n")) else space)

        for piece in pieces:
            if piece.body is None:
                # Comments on lines of their own outlive the item below them.
                if "#" in piece.lead:
                    put(piece.lead.rpartition("\n")[0].removesuffix("\r"))
                    in_comment = True
                continue
            moved_to_front = piece is live[0] and piece is not pieces[0] and "\n" not in piece.lead
            put(first_lead if moved_to_front and "#" not in first_lead else piece.lead)
            needs_comma = piece is not live[-1] or trailing_comma
            parts += [piece.body, (piece.comma or ",") if needs_comma else piece.comma[:-1], piece.comment]
            in_comment = bool(piece.comment)
        put(closing if live or in_comment or "#" in closing else closing[-1])
        return "".join(parts)


def _unwritten(
    table: Table, prefix: tuple[str, ...], written: set[tuple[str, ...]], opened: set[tuple[str, ...]]
) -> Iterator[tuple[tuple[str, ...], Any]]:
    """List the members still to add. A table that dotted keys have opened can only be extended by dotted keys."""
    for key, value in table.items():
        path = (*prefix, key)
        if path in opened:
            yield from _unwritten(value, path, written, opened)
        elif path not in written:
            yield path, value
