"""NAME=value files: os-release and systemd's environment files."""

from __future__ import annotations

import re

from .._base.text import newline_of

_ASSIGNMENT = re.compile(
    r"""^[ \t]*(\w+)[ \t]*=[ \t]*(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|((?:[^\\\r\n]|\\\r?\n|\\.)*))""", re.M | re.S
)


def parse(text: str) -> dict[str, str]:
    return {match[1]: _value(match) for match in _ASSIGNMENT.finditer(text)}


def with_value(text: str, name: str, value: str) -> str:
    """Change the assignment that counts, which is the last, or append one. `value` needs no quotes."""
    found = [match for match in _ASSIGNMENT.finditer(text) if match[1] == name]
    if found:
        last = found[-1]
        return text if _value(last) == value else f"{text[: last.start(1)]}{name}={value}{text[last.end() :]}"
    newline = newline_of(text)
    if text and not text.endswith(newline):
        text += newline
    return f"{text}{name}={value}{newline}"


def _value(match: re.Match[str]) -> str:
    if match[3] is not None:
        return match[3]
    escaped = match[2] if match[2] is not None else match[4].rstrip()
    return re.sub(r"\\\r?\n|\\(.)", lambda escape: escape[1] or "", escaped)
