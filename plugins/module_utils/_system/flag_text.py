"""Reads the flags of a daemon's command line."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Flag(NamedTuple):
    name: str
    value: str
    spelling: str
    origin: str


def flags(arguments: Sequence[tuple[str, str]], short: Mapping[str, str]) -> list[Flag]:
    """Find the flags among a command line's (word, origin) pairs."""
    found = []
    for index, (word, origin) in enumerate(arguments):
        following = arguments[index + 1][0] if index + 1 < len(arguments) else ""
        if word.startswith("--"):
            spelling, _separator, value = word.partition("=")
            name = spelling[2:]
        elif word.startswith("-") and word[1:2] in short:
            spelling, value = word[:2], word[2:].removeprefix("=")
            name = short[word[1]]
        else:
            continue
        found.append(Flag(name, value or ("" if following.startswith("-") else following), spelling, origin))
    return found


def flag_values(unit_flags: Sequence[Flag], name: str) -> list[str]:
    return [flag.value for flag in unit_flags if flag.name == name]


def last_value(unit_flags: Sequence[Flag], name: str) -> str | None:
    values = flag_values(unit_flags, name)
    return values[-1] if values else None
