"""Writes a lock as YAML, with the comments that its earlier text had."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from ...module_utils._base.text import newline_of
from ...module_utils._editors import hostlist
from .content import FORMAT, Entries
from .finding import VARIABLE

Place = tuple[str, ...]  # a line's key, after those that it stands under
_KEY_LINE = re.compile(r"""( *)("[^"]*"|'[^']*'|[^\s#]+?) *:(?: [^#]*?)??([ \t]+#.*)?[ \t]*""")
_FIRST_TEXT = f"""\
---
# The fleet's versions, from lock.yml. To upgrade, change one here and run upgrade.yml.
# A host's entry outranks a group's, and that the fleet's. Keep the quotes.
{VARIABLE}:
  format: {FORMAT}  # last, so that a file that was cut short is noticed
"""


def render(pins: Mapping[str, Entries], earlier: str) -> str:
    above, beside = _comments(earlier or _FIRST_TEXT)
    lines = []
    for place, line in _lines({VARIABLE: _as_data(pins)}, ()):
        lines += [*above.get(place, ()), line + beside.get(place, "")]
    return "".join(line + newline_of(earlier) for line in (*lines, *above[()]))


def _as_data(pins: Mapping[str, Entries]) -> dict[str, Any]:
    data: dict[str, Any] = {part: entries.fleet for part, entries in pins.items() if entries.fleet}
    for section in ("groups", "hosts"):
        owners: dict[str, dict[str, str]] = {}
        for part, entries in pins.items():
            for owner, version in getattr(entries, section).items():
                owners.setdefault(owner, {})[part] = version
        if owners:
            data[section] = {owner: owners[owner] for owner in hostlist.in_order(owners)}
    return {**data, "format": FORMAT}


def _lines(data: Mapping[str, Any], under: Place) -> Iterator[tuple[Place, str]]:
    for key, value in data.items():
        is_plain = re.fullmatch(r"[A-Za-z_][\w.-]*", key) and yaml.safe_load(key) == key  # `no` is not
        place, start = (*under, key), f"{'  ' * len(under)}{key if is_plain else json.dumps(key)}:"
        if isinstance(value, Mapping):
            yield place, start
            yield from _lines(value, place)
        else:
            yield place, f"{start} {json.dumps(value)}"


def _comments(text: str) -> tuple[dict[Place, list[str]], dict[Place, str]]:
    """Find the comment lines above each key, and the comment beside it. Those at the end are above no key."""
    above: dict[Place, list[str]] = {}
    beside: dict[Place, str] = {}
    waiting: list[str] = []
    open_keys: list[tuple[int, str]] = []
    for line in text.splitlines():
        if line.strip() in ("", "---") or line.lstrip().startswith("#"):
            waiting.append(line)
        elif match := _KEY_LINE.fullmatch(line):
            indent = len(match[1])
            open_keys = [*(one for one in open_keys if one[0] < indent), (indent, match[2].strip("\"'"))]
            place = tuple(key for _indent, key in open_keys)
            above[place], beside[place], waiting = waiting, match[3] or "", []
    return {**above, (): waiting}, beside
