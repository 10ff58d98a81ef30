"""The edits between two lists of lines. difflib alone takes cubic time on a text in which a line repeats."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

Span = tuple[int, int, int, int]  # from and to in the old lines, and in the new
_MOST_PAIRS = 2500  # beyond that, lines with no landmark among them count as one edit


def edits(old: Sequence[str], new: Sequence[str]) -> list[Span]:
    found, pending = list[Span](), [(0, len(old), 0, len(new))]
    while pending:
        a, b, c, d = pending.pop()
        while a < b and c < d and old[a] == new[c]:
            a, c = a + 1, c + 1
        while a < b and c < d and old[b - 1] == new[d - 1]:
            b, d = b - 1, d - 1
        if a == b or c == d:
            found += [(a, b, c, d)] * (a < b or c < d)
        elif landmarks := _landmarks(_places(old, a, b), _places(new, c, d)):
            pending += _between(landmarks, (a, b, c, d))
        elif (b - a) * (d - c) <= _MOST_PAIRS:
            steps = SequenceMatcher(None, old[a:b], new[c:d], autojunk=False).get_opcodes()
            found += [(a + i, a + j, c + k, c + m) for kind, i, j, k, m in steps if kind != "equal"]
        else:
            found.append((a, b, c, d))
    return sorted(found)


def _places(lines: Sequence[str], start: int, end: int) -> dict[str, list[int]]:
    places = defaultdict(list)
    for index in range(start, end):
        places[lines[index]].append(index)
    return places


def _landmarks(old: dict[str, list[int]], new: dict[str, list[int]]) -> list[tuple[int, int]]:
    """Lines that each side has once, or failing that equally often, as far as they keep their order."""
    shared = [(places, new[line]) for line, places in old.items() if len(new.get(line, ())) == len(places)]
    chosen = [pair for pair in shared if len(pair[0]) == 1] or shared
    return _longest_rising(sorted(pair for left, right in chosen for pair in zip(left, right)))


def _longest_rising(pairs: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    ends, last, before = list[int](), list[int](), list[int]()
    for index, (_, place) in enumerate(pairs):
        length = bisect_left(ends, place)
        before.append(last[length - 1] if length else -1)
        ends[length : length + 1], last[length : length + 1] = [place], [index]
    rising, index = [], last[-1] if last else -1
    while index >= 0:
        rising.append(pairs[index])
        index = before[index]
    return rising[::-1]


def _between(landmarks: Sequence[tuple[int, int]], whole: Span) -> Iterator[Span]:
    a, b, c, d = whole
    for left, right in (*landmarks, (b, d)):
        yield a, left, c, right
        a, c = left + 1, right + 1
