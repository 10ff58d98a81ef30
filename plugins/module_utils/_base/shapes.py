"""Turns dataclasses, named tuples and enums into JSON's values, and back by their annotations."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Callable, Mapping
from enum import Enum
from functools import cache
from typing import Any, get_args, get_origin


def as_data(value: Any) -> Any:
    if isinstance(value, Enum):
        return value.value
    if value is None or isinstance(value, (str, int, float)):
        return value
    if dataclasses.is_dataclass(value):
        return {field.name: as_data(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if hasattr(value, "_asdict"):
        return as_data(value._asdict())
    if isinstance(value, Mapping):
        return {key: as_data(inner) for key, inner in value.items()}
    if isinstance(value, (bytes, bytearray)) or not hasattr(value, "__iter__"):
        return value  # which JSON refuses, or the caller's encoder knows
    return [as_data(inner) for inner in value]


def load(kind: Any, data: Any) -> Any:
    """Build a value of the type `kind` from what `as_data` gave."""
    if data is None or kind in (str, int, float, bool, Any):
        return data
    container, inner = get_origin(kind), get_args(kind)
    if not isinstance(container, type):
        return _load_class(kind, data) if isinstance(kind, type) else data
    if issubclass(container, Mapping):
        return {key: load(inner[1], value) for key, value in data.items()}
    if container is tuple and inner[-1] is not ...:
        return tuple(map(load, inner, data))
    if not hasattr(container, "__iter__"):
        raise TypeError(f"{kind} cannot travel, since Python 3.9 cannot evaluate it")
    items = [load(inner[0], item) for item in data]
    return container(items) if container in (tuple, set, frozenset) else items


def _load_class(kind: type, data: Any) -> Any:
    if issubclass(kind, Enum):
        return kind(data)
    if dataclasses.is_dataclass(kind) or hasattr(kind, "_fields"):
        types = types_of(kind)
        return kind(**{name: load(types[name], value) for name, value in data.items()})
    return data


def _types_of(owner: Any) -> dict[str, Any]:
    """Evaluate the annotations of a class or a function, less each `| None`, on which Python 3.9 fails."""
    found: dict[str, Any] = {}
    seen: list[object] = []
    for part in reversed(getattr(owner, "__mro__", [owner])):
        own = getattr(part, "__annotations__", {})
        if any(own is other for other in seen):  # in Python 3.9, a class without any shows its parent's
            continue
        seen.append(own)
        for name, written in own.items():
            source = getattr(written, "__forward_arg__", written)
            found[name] = eval(source.replace(" | None", ""), vars(sys.modules[part.__module__]))
    return found


types_of: Callable[[Any], dict[str, Any]] = cache(_types_of)
