"""Bytes to text and back, and positions in a text."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterable
from typing import NamedTuple

from .errors import ContentError

_INDENT = re.compile(r"[ \t]*")


class Encoding(NamedTuple):
    codec: str = "utf-8"
    mark: bytes = b""

    def encode(self, text: str) -> bytes:
        return self.mark + text.encode(self.codec, "surrogateescape" if self.codec == "utf-8" else "strict")


_MARKED = (
    Encoding("utf-8", codecs.BOM_UTF8),
    Encoding("utf-16-le", codecs.BOM_UTF16_LE),
    Encoding("utf-16-be", codecs.BOM_UTF16_BE),
)


def decode(raw: bytes, *, strict: bool = True) -> tuple[str, Encoding]:
    """Decode a file. Without `strict`, bytes that are not UTF-8 pass, for readers that ignore encodings."""
    encoding = next((known for known in _MARKED if raw.startswith(known.mark)), Encoding())
    body = raw[len(encoding.mark) :]
    try:
        text = body.decode(encoding.codec, "strict" if strict else "surrogateescape")
    except UnicodeDecodeError as error:
        raise ContentError(
            f"byte 0x{body[error.start]:02x} is not valid {encoding.codec.upper()}. Save the file as UTF-8.",
            body.count(b"\n", 0, error.start) + 1,
        ) from error
    if "\0" in text:
        message = "a NUL byte: the file is damaged, UTF-32, or UTF-16 without a byte order mark. Save it as UTF-8."
        raise error_at(text, text.index("\0"), message)
    return text, encoding


def assignments(entries: Iterable[str]) -> dict[str, str]:
    """Split each NAME=value at its first equals sign."""
    parts = (entry.partition("=") for entry in entries)
    return {name: value for name, _separator, value in parts}


def newline_of(text: str) -> str:
    if "\n" not in text and "\r" in text:
        return "\r"
    return "\r\n" if text.count("\r\n") * 2 > text.count("\n") else "\n"


def line_number(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def line_start(text: str, offset: int) -> int:
    return text.rfind("\n", 0, offset) + 1


def skip(pattern: re.Pattern[str], text: str, offset: int) -> int:
    """Return the offset after whatever `pattern` matches there."""
    match = pattern.match(text, offset)
    return match.end() if match else offset


def indent_at(text: str, offset: int) -> str:
    start = line_start(text, offset)
    return text[start : skip(_INDENT, text, start)]


def error_at(text: str, offset: int, message: str) -> ContentError:
    return ContentError(message, line_number(text, offset), offset - line_start(text, offset) + 1)


def lookalike_hint(character: str) -> str:
    """Name a character that a word processor or web page put where syntax belongs."""
    if character and character in "\u201c\u201d\u2018\u2019":
        return " That is a typographic quote; type a plain one."
    if character == "`":
        return " That is a Markdown fence; delete it."
    if character == "\r":
        return " That is a carriage return with no line feed; save the file with LF or CRLF line ends."
    if character and not character.isascii() and not character.isprintable():
        return f" That is the invisible character U+{ord(character):04X}; delete it."
    return ""
