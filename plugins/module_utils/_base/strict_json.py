"""Parses a JSON object strictly, and says where a fault is and how to mend it."""

from __future__ import annotations

import json
import re
from typing import Any

from .data import MAX_DEPTH, TOO_DEEP, Table
from .errors import ContentError
from .text import error_at, line_number, lookalike_hint, skip

SPACE = re.compile(r"[ \t\r\n]*")
_STRING = r'"[^"\\]*(?:\\.[^"\\]*)*"?'
_STRING_OR_BRACKET = re.compile(_STRING + r"|[\[\]{}]", re.S)
_STRING_OR_NON_NUMBER = re.compile(_STRING + r"|NaN|-?Infinity|\d{1000}", re.S)
_TRAILING_COMMA = "a trailing comma, which JSON does not allow. Delete it."


class _RepeatedKeyError(Exception):
    pass


def parse(text: str) -> Table:
    """Parse an object. Blank text is an empty object, as it is to Docker."""
    if skip(SPACE, text, 0) == len(text):
        return {}
    _check_depth(text)
    try:
        data = json.loads(text, object_pairs_hook=_without_repeats, parse_constant=int)
    except json.JSONDecodeError as error:
        raise _explained(text, error) from error
    except _RepeatedKeyError:
        raise _repeated_key(text) from None
    except ValueError as error:
        tokens = _STRING_OR_NON_NUMBER.finditer(text)
        offset = next((token.start() for token in tokens if not token[0].startswith('"')), 0)
        raise error_at(text, offset, "not a number that JSON readers accept. Correct it.") from error
    if not isinstance(data, dict):
        raise error_at(text, skip(SPACE, text, 0), "the top level must be an object. Put the settings inside { }.")
    return data


def _without_repeats(pairs: list[tuple[str, Any]]) -> Table:
    table = dict(pairs)
    if len(table) < len(pairs):
        raise _RepeatedKeyError
    return table


def _check_depth(text: str) -> None:
    depth = 0
    for token in _STRING_OR_BRACKET.finditer(text):
        if token[0] in "[{":
            depth += 1
        elif token[0] in "]}":
            depth -= 1
        if depth > MAX_DEPTH:
            raise error_at(text, token.start(), TOO_DEEP)


def _repeated_key(text: str) -> ContentError:
    scopes: list[dict[str, int]] = []
    for token in _STRING_OR_BRACKET.finditer(text):
        if token[0] in "[{":
            scopes.append({})
        elif token[0] in "]}":
            scopes.pop()
        elif text.startswith(":", skip(SPACE, text, token.end())):
            first = scopes[-1].setdefault(json.loads(token[0]), token.start())
            if first != token.start():
                lines = f"line {line_number(text, first)} and line {line_number(text, token.start())}"
                message = f"{token[0]} is set twice, on {lines}, and readers differ on which counts. Join the two."
                return error_at(text, token.start(), message)
    return ContentError("a key is set twice. Join the two.")


def _explained(text: str, error: json.JSONDecodeError) -> ContentError:
    offset = error.pos
    before = text[:offset].rstrip()
    here = text[offset : offset + 1]
    if here in ("]", "}") and before.endswith(","):
        return error_at(text, len(before) - 1, _TRAILING_COMMA)
    if "trailing comma" in error.msg:  # Python 3.13 and newer point at the comma themselves
        return error_at(text, offset, _TRAILING_COMMA)
    if here in ("#", "/"):
        return error_at(text, offset, "a comment, which JSON does not allow. Delete it.")
    if error.msg == "Extra data" and not lookalike_hint(here):
        return error_at(text, offset, "more text after the top-level object. Move its settings into that object.")
    remedy = lookalike_hint(here) or " Correct the file and run again."
    return error_at(text, offset, f"not valid JSON: {error.msg.removesuffix(' at')}.{remedy}")
