"""Reading systemd unit files."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from .._base.errors import ContentError


class Directive(NamedTuple):
    name: str
    value: str
    line: int


def service_directives(text: str) -> Iterator[Directive]:
    """List the directives of the [Service] section, with continued lines joined."""
    section = statement = ""
    first_line = 0
    for number, raw in enumerate([*re.split(r"\r\n|\n|\r", text), ""], 1):
        line = raw.strip()
        if line.startswith(("#", ";")):
            continue
        if not statement:
            first_line = number
        if line.endswith("\\"):
            statement += line[:-1] + " "
            continue
        line = statement + line
        statement = ""
        if line.startswith("["):
            section = line
        elif section == "[Service]" and "=" in line:
            name, _separator, value = line.partition("=")
            yield Directive(name.strip(), value.strip(), first_line)


def words(value: str, line: int | None = None) -> list[str]:
    try:
        return shlex.split(value)
    except ValueError as error:
        raise ContentError(f"cannot split this into words ({error}). Close the quote.", line) from error


def expanded(word: str, environment: Mapping[str, str], line: int) -> list[str]:
    """Expand as ExecStart does: $NAME alone becomes several words, ${NAME} stays within its word."""
    if whole := re.fullmatch(r"\$(\w+)", word):
        return words(environment.get(whole[1], ""), line)
    return [re.sub(r"\$\{(\w+)\}", lambda match: environment.get(match[1], ""), word)]
