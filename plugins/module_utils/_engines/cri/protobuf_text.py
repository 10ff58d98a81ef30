"""Reads protocol buffers, as far as two CRI answers need it."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

_VARINT, _BYTES = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


def fields(message: bytes) -> dict[int, list[Any]]:
    """Give each field's values by its number: integers, or bytes for strings and nested messages."""
    found: dict[int, list[Any]] = defaultdict(list)
    position = 0
    while position < len(message):
        tag, position = _varint(message, position)
        number, wire_type = divmod(tag, 8)
        if wire_type == _VARINT:
            value, position = _varint(message, position)
            found[number].append(value)
            continue
        size, position = _varint(message, position) if wire_type == _BYTES else (_FIXED_SIZES[wire_type], position)
        found[number].append(message[position : position + size])
        position += size
    return found


def _varint(message: bytes, position: int) -> tuple[int, int]:
    value = shift = 0
    while message[position] & 0x80:
        value |= (message[position] & 0x7F) << shift
        shift += 7
        position += 1
    return value | message[position] << shift, position + 1
