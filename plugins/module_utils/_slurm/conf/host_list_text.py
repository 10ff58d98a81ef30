"""Takes names out of a host list, and keeps the rest of it as it was written."""

from __future__ import annotations

import re
from collections.abc import Collection

from ..._base.errors import ContentError
from ..._editors import hostlist

_ITEM = re.compile(r"([\s,]*)((?:[^\s,\[\]]|\[[^\[\]]*\])+)")
_ONE_BRACKET = re.compile(r"([^\[]*)\[([^\]]*)\]([^\[]*)")


def without_names(text: str, names: Collection[str]) -> str:
    return without_places(text, {place for place, name in enumerate(hostlist.expand(text)) if name in names})


def without_places(text: str, places: Collection[int]) -> str:
    """Take out the entries at these places, counted from 0, as for a list that pairs up with another."""
    names = hostlist.expand(text)
    wanted = [name for place, name in enumerate(names) if place not in places]
    if wanted == names:
        return text
    result, first = "", 0
    for separator, item in _ITEM.findall(text):
        own = hostlist.expand(item)
        stays = [first + place not in places for place in range(len(own))]
        first += len(own)
        if any(stays):
            result += (separator if result else "") + (item if all(stays) else _shortened(item, own, stays))
    if hostlist.expand(result) != wanted:
        raise ContentError(f"the host list {text[:80]} cannot be shortened safely. Take the names out yourself.")
    return result


def _shortened(item: str, names: list[str], stays: list[bool]) -> str:
    kept = [name for name, is_kept in zip(names, stays) if is_kept]
    match = _ONE_BRACKET.fullmatch(item)
    if not match or len(kept) == 1:
        return hostlist.fold(kept)
    spans, first = [], 0
    for span in match[2].split(","):
        numbers = hostlist.expand(f"[{span}]")
        own = stays[first : first + len(numbers)]
        first += len(numbers)
        if any(own):
            left = [number for number, is_kept in zip(numbers, own) if is_kept]
            spans.append(span if all(own) else hostlist.fold(left).strip("[]"))
    return f"{match[1]}[{','.join(spans)}]{match[3]}"
