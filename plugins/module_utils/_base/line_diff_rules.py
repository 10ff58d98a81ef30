"""The edits between two lists of lines. difflib alone takes cubic time on a text in which a line repeats."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

_MOST_PAIRS = 2500  # beyond that, lines with no landmark among them count as one edit


class Span(NamedTuple):
    old_from: int
    old_to: int
    new_from: int
    new_to: int


def edits(old: Sequence[str], new: Sequence[str]) -> list[Span]:
    found = []
    pending = [Span(0, len(old), 0, len(new))]
    while pending:
        span = _trimmed(pending.pop(), old, new)
        old_from, old_to, new_from, new_to = span
        if old_from == old_to and new_from == new_to:
            continue
        if old_from == old_to or new_from == new_to:
            found.append(span)
        elif landmarks := _landmarks(_places(old, old_from, old_to), _places(new, new_from, new_to)):
            pending += _between(landmarks, span)
        elif (old_to - old_from) * (new_to - new_from) <= _MOST_PAIRS:
            matcher = SequenceMatcher(None, old[old_from:old_to], new[new_from:new_to], autojunk=False)
            for kind, old_start, old_end, new_start, new_end in matcher.get_opcodes():
                if kind != "equal":
                    found.append(
                        Span(old_from + old_start, old_from + old_end, new_from + new_start, new_from + new_end)
                    )
        else:
            found.append(span)
    return sorted(found)


def _trimmed(span: Span, old: Sequence[str], new: Sequence[str]) -> Span:
    """Leave out the lines with which both sides begin or end."""
    old_from, old_to, new_from, new_to = span
    while old_from < old_to and new_from < new_to and old[old_from] == new[new_from]:
        old_from, new_from = old_from + 1, new_from + 1
    while old_from < old_to and new_from < new_to and old[old_to - 1] == new[new_to - 1]:
        old_to, new_to = old_to - 1, new_to - 1
    return Span(old_from, old_to, new_from, new_to)


def _places(lines: Sequence[str], start: int, end: int) -> dict[str, list[int]]:
    places = defaultdict(list)
    for index in range(start, end):
        places[lines[index]].append(index)
    return places


def _landmarks(old: dict[str, list[int]], new: dict[str, list[int]]) -> list[tuple[int, int]]:
    """Pair the lines that each side has once, or failing that equally often, as far as they keep their order."""
    shared = [(places, new[line]) for line, places in old.items() if len(new.get(line, ())) == len(places)]
    chosen = [pair for pair in shared if len(pair[0]) == 1] or shared
    return _longest_rising(sorted(pair for left, right in chosen for pair in zip(left, right)))


def _longest_rising(pairs: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """Find the longest run of pairs whose second numbers rise, by patience sorting."""
    ends: list[int] = []  # for each length, the lowest number in which a run of that length ends
    last = {-1: -1}  # the index of that run's last pair
    before = []  # for each pair, the index of the one before it in its run
    for index, (_unused, place) in enumerate(pairs):
        length = bisect_left(ends, place)
        ends[length : length + 1] = [place]
        last[length] = index
        before.append(last[length - 1])
    rising = []
    index = last[len(ends) - 1]
    while index >= 0:
        rising.append(pairs[index])
        index = before[index]
    return rising[::-1]


def _between(landmarks: Sequence[tuple[int, int]], whole: Span) -> Iterator[Span]:
    old_from, new_from = whole.old_from, whole.new_from
    for old_to, new_to in (*landmarks, (whole.old_to, whole.new_to)):
        yield Span(old_from, old_to, new_from, new_to)
        old_from, new_from = old_to + 1, new_to + 1
