"""Slurm's host lists, such as gpu[01-04,07],login1. Device files are written the same way."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterable

from .._base.errors import ContentError

MAX_NAMES = 1_000_000
_ITEM = re.compile(r"(?:[^\s,\[\]]|\[[^\[\]]*\])+")
_RANGE = re.compile(r"([0-9]{1,18})(?:-([0-9]{1,18}))?")
_NUMBERED = re.compile(r"(.*?)([0-9]{1,18})")


def expand(text: str) -> list[str]:
    """List the names in the order written."""
    if _ITEM.sub("", text).strip(", \t"):
        raise ContentError(f"the host list {_short(text)} has a bracket with no partner. Correct it.")
    items = [re.split(r"\[(.*?)\]", item) for item in _ITEM.findall(text)]
    ranges = [[_ranges(inside, text) for inside in parts[1::2]] for parts in items]
    if sum(math.prod(map(_count, item)) for item in ranges) > MAX_NAMES:
        raise ContentError(f"the host list {_short(text)} has over a million names. Check its ranges.")
    names: list[str] = []
    for parts, item in zip(items, ranges):
        choices = [[part] for part in parts]
        choices[1::2] = [[str(n).zfill(width) for span, width in one for n in span] for one in item]
        names += map("".join, itertools.product(*choices))
    return names


def fold(names: Iterable[str]) -> str:
    """Write names as a host list. It keeps their order, which pairs a list of names with one of addresses."""
    parts = []
    split = map(_stem_and_number, names)
    for (stem, is_numbered), group in itertools.groupby(split, key=lambda pair: (pair[0], bool(pair[1]))):
        numbers = [number for _unused, number in group]
        if is_numbered and len(numbers) > 1:
            parts.append(f"{stem}[{_spans(numbers)}]")
        else:
            parts += [stem + number for number in numbers]
    return ",".join(parts)


def in_order(names: Iterable[str]) -> list[str]:
    """Sort names, gpu2 before gpu10."""
    return sorted(names, key=lambda name: re.sub(r"[0-9]+", lambda number: number[0].zfill(20), name))


def _stem_and_number(name: str) -> tuple[str, ...]:
    match = _NUMBERED.fullmatch(name)
    return match.groups() if match else (name, "")


def _ranges(inside: str, text: str) -> list[tuple[range, int]]:
    """Parse what is between brackets into ranges, each with the width that its numbers are padded to."""
    found = []
    for part in inside.split(","):
        match = _RANGE.fullmatch(part)
        if not match or int(match[1]) > int(match[2] or match[1]):
            raise ContentError(f"the host list {_short(text)} has the range {part!r}. Write it like [1-4,7].")
        found.append((range(int(match[1]), int(match[2] or match[1]) + 1), len(match[1])))
    return found


def _count(ranges: list[tuple[range, int]]) -> int:
    return sum(len(span) for span, _unused in ranges)


def _spans(numbers: list[str]) -> str:
    spans = [[numbers[0], numbers[0]]]
    for number in numbers[1:]:
        first, last = spans[-1]
        if number == str(int(last) + 1).zfill(len(first)):
            spans[-1][1] = number
        else:
            spans.append([number, number])
    return ",".join(first if first == last else f"{first}-{last}" for first, last in spans)


def _short(text: str) -> str:
    return text if len(text) < 80 else f"{text[:77]}..."
