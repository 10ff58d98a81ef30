"""dnf's repository, plugin and module files."""

from __future__ import annotations

import configparser
import re

from .._base.errors import ContentError


def parse(text: str) -> dict[str, dict[str, str]]:
    parser = configparser.ConfigParser(interpolation=None, strict=False, delimiters="=", comment_prefixes=("#", ";"))
    # Indentation continues a list of addresses, but people also indent whole files.
    lines = [re.sub(r"^[ \t]+(?=\[|[\w-]+[ \t]*=)", "", line) for line in text.splitlines()]
    try:
        parser.read_string("\n".join(lines))
    except configparser.ParsingError as error:
        line = getattr(error, "lineno", None) or error.errors[0][0]
        raise ContentError("not a section or a name=value line. Correct it.", line) from error
    return {name: dict(parser[name]) for name in parser.sections()}


def is_true(value: str) -> bool:
    return value.strip().lower() in ("1", "yes", "true", "on")
