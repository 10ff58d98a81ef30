"""Reading protocol buffers, as far as two CRI answers need it."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

_VARINT, _BYTES = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


def fields(message: bytes) -> dict[int, list[Any]]:
    """Each field's values by its number: integers, or bytes for strings and nested messages."""
    found: dict[int, list[Any]] = defaultdict(list)
    position = 0
    while position < len(message):
        tag, position = _varint(message, position)
        value: Any
        if tag & 7 == _VARINT:
            value, position = _varint(message, position)
        else:
            size, position = _varint(message, position) if tag & 7 == _BYTES else (_FIXED_SIZES[tag & 7], position)
            value, position = message[position : position + size], position + size
        found[tag >> 3].append(value)
    return found


def _varint(message: bytes, position: int) -> tuple[int, int]:
    value = shift = 0
    while message[position] & 0x80:
        value, shift, position = value | (message[position] & 0x7F) << shift, shift + 7, position + 1
    return value | message[position] << shift, position + 1
