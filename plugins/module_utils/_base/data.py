"""Parsed settings: comparing, merging and removing, the same for every format."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from operator import eq
from typing import Any, Union

from .errors import ContentError, GpufleetError

MAX_DEPTH = 100
TOO_DEEP = (
    f"nested more than {MAX_DEPTH} levels deep, which no real configuration is. Check that this is the right file."
)
MISSING: Any = object()
Table = dict[str, Any]
KeyPath = tuple[Union[str, int], ...]


def is_exactly(value: object, kind: type) -> bool:
    """Say whether a value has this very type. To isinstance, true is an int."""
    return value.__class__ is kind


def same(left: Any, right: Any) -> bool:
    """Compare as a config parser does: true is not 1, 1 is not 1.0, and nan is nan."""
    if type(left) is not type(right):
        return False
    if isinstance(left, dict):
        return left.keys() == right.keys() and all(same(value, right[key]) for key, value in left.items())
    if isinstance(left, list):
        return len(left) == len(right) and all(map(same, left, right))
    return bool(left == right or (isinstance(left, float) and math.isnan(left) and math.isnan(right)))


def lookup(data: Any, path: Sequence[str | int], default: Any = None) -> Any:
    for step in path:
        in_table = isinstance(data, dict) and step in data
        in_list = isinstance(data, list) and isinstance(step, int) and 0 <= step < len(data)
        if not (in_table or in_list):
            return default
        data = data[step]
    return data


def nested(path: Sequence[str], value: Any) -> Table:
    return {path[0]: nested(path[1:], value) if len(path) > 1 else value}


def merged(base: Table, settings: Table) -> Table:
    result = dict(base)
    for key, value in settings.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        result[key] = merged(base[key], value) if both_tables else value
    return result


def without(data: Any, path: Sequence[str | int], *, prune: bool = False) -> Any:
    """Copy `data`, with nothing at `path`. With `prune`, tables that this empties go too."""
    if lookup(data, path, MISSING) is MISSING:
        return data
    result = data.copy()
    if len(path) > 1:
        result[path[0]] = without(data[path[0]], path[1:], prune=prune)
    if len(path) == 1 or (prune and result[path[0]] == {}):
        del result[path[0]]
    return result


def differences(old: Any, new: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any, Any]]:
    """List the outermost keys that differ, with both values; MISSING stands for no value."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            yield from differences(old.get(key, MISSING), new.get(key, MISSING), (*path, key))
    elif not same(old, new):
        yield path, old, new


def aligned(old: list[Any], new: list[Any]) -> list[tuple[int | None, int | None]]:
    """List the index pairs that turn one list into the other; None marks an insertion or a removal."""
    left, right = ([json.dumps(item, sort_keys=True, default=repr) for item in side] for side in (old, new))
    blocks = SequenceMatcher(None, left, right)
    # Among equal items the matcher may pair the wrong ones, and their comments would move.
    matched = sum(block.size for block in blocks.get_matching_blocks())
    if len(left) == len(right) and sum(map(eq, left, right)) >= matched:
        return [(index, index) for index in range(len(left))]
    pairs: list[tuple[int | None, int | None]] = []
    for _unused, old_from, old_to, new_from, new_to in blocks.get_opcodes():
        shared = min(old_to - old_from, new_to - new_from)
        pairs += [(old_from + step, new_from + step) for step in range(shared)]
        pairs += [(index, None) for index in range(old_from + shared, old_to)]
        pairs += [(None, index) for index in range(new_from + shared, new_to)]
    return pairs


def show(path: Sequence[str | int]) -> str:
    return ".".join(json.dumps(step) if "." in str(step) or step == "" else str(step) for step in path)


def key_paths(absent: Sequence[Any]) -> list[KeyPath]:
    """Read the `absent` option: each entry is one literal key, or a list of keys that leads to a nested one."""
    paths = [tuple(entry) if isinstance(entry, (list, tuple)) else (entry,) for entry in absent]
    for entry, path in zip(absent, paths):
        if not path or not all(type(step) in (str, int) for step in path):
            raise GpufleetError(f"absent: {entry!r} is neither a key nor a list of keys. Write it like [table, key].")
    return paths


def check_request(settings: Table, absent: Sequence[KeyPath]) -> None:
    """Refuse a request that is too deep or contradicts itself."""
    level: list[Any] = [settings]
    for _round in range(MAX_DEPTH):
        inner = [item.values() if isinstance(item, dict) else item for item in level]
        level = [item for items in inner for item in items if isinstance(item, (dict, list))]
    if level:
        raise GpufleetError(f"settings: {TOO_DEEP}")
    for path in absent:
        if lookup(settings, path, MISSING) is not MISSING:
            raise GpufleetError(f"{show(path)} is in both settings and absent. Take it out of one of them.")


def dotted_key_hints(data: Table, keys: Sequence[str | int]) -> list[str]:
    return [
        f"{key!r} is taken as one literal key. For a key inside {key.split('.')[0]}, nest it."
        for key in keys
        if isinstance(key, str) and key not in data and isinstance(data.get(key.split(".")[0]), dict)
    ]


def unverified() -> ContentError:
    return ContentError(
        "the edited text does not parse to the intended settings, so nothing was written. "
        "This is a fault in gpufleet: make the change by hand, and report it with the file."
    )
