"""Finds the leftovers among a file's settings: what would not be there had we only ever written what is asked now."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from . import entry_rules, undo_rules
from .data import MISSING, KeyPath, Table, lookup, same, without
from .entry_rules import Entry

_OF_RECORDS = ("runtimes", "default-ulimits")  # a part of one of their members would be no use


class Leftover(NamedTuple):
    key: KeyPath
    value: Any  # that it is to have, or MISSING


def without_ours(entries: Sequence[Entry], present: Table) -> Table:
    """Give the settings as the site would have them, had we written none."""
    for entry in reversed(entries):
        key = tuple(entry["key"])
        found = lookup(present, key, MISSING)
        if entry.keys() & {"earlier", "replaced"}:
            present = with_value(present, key, entry_rules.value_without(entry, found))
        else:
            present = with_value(present, key, _less_added(key, entry.get("written", MISSING), found))
    return present


def _less_added(key: KeyPath, written: Any, present: Any) -> Any:
    """Take out what we added. A table that we began keeps the keys that the site has put into it since."""
    is_record = len(key) > 1 and key[-2] in _OF_RECORDS
    if is_record or not (isinstance(written, dict) and isinstance(present, dict)):
        return undo_rules.undo_value(MISSING, written, present)
    values = {name: _less_added((*key, name), written.get(name, MISSING), value) for name, value in present.items()}
    return {name: value for name, value in values.items() if value is not MISSING} or MISSING


def with_value(config: Table, key: KeyPath, value: Any) -> Table:
    if value is MISSING:
        return dict(without(config, key))
    name = str(key[0])
    if len(key) == 1:
        return {**config, name: value}
    inner = config.get(name, {})
    return {**config, name: with_value(inner, key[1:], value)} if isinstance(inner, dict) else config


def find(kept: Any, fresh: Any, site: Any, key: KeyPath = ()) -> Iterator[Leftover]:
    """Compare the request on top of the present settings, `kept`, with it on top of the site's own, `fresh`."""
    if same(kept, fresh):
        return
    sides: list[Any] = [{} if side is MISSING else side for side in (kept, fresh)]
    is_whole = len(key) > 1 and key[-2] in _OF_RECORDS and (kept is MISSING or fresh is MISSING)
    if all(isinstance(side, dict) for side in sides) and any(sides) and not is_whole:
        for name in {**sides[0], **sides[1]}:
            now, anew, own = (lookup(side, [name], MISSING) for side in (kept, fresh, site))
            yield from find(now, anew, own, (*key, name))
        return
    if isinstance(kept, list) and isinstance(fresh, list) and not same(fresh, site):
        # Adding an item anew puts it last, which is no reason to move it.
        is_part = all(item in kept for item in fresh)
        fresh = [item for item in kept if item in fresh] if is_part else fresh
    if not same(kept, fresh):
        yield Leftover(key, fresh)


def pruned(config: Table, leftover: Leftover, fresh: Table) -> Table:
    """Undo one leftover. A table that this empties goes too, unless the site has it."""
    config = with_value(config, *leftover)
    for length in range(len(leftover.key) - 1, 0, -1):
        table = leftover.key[:length]
        if lookup(config, table) == {} and lookup(fresh, table, MISSING) is MISSING:
            config = with_value(config, table, MISSING)
    return config
