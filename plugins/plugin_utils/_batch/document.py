"""A user's JSON document. The platforms take a field in more than one spelling, so these find the one that it has."""

from __future__ import annotations

from typing import Any

from ...module_utils._base.data import Table
from ...module_utils._base.errors import ContentError

_KINDS = {dict: "an object", list: "a list", str: "a string", bool: "true or false"}


def key(table: Table, name: str) -> str:
    return next((own for own in table if own.replace("_", "").lower() == name.lower()), name)


def get(table: Table, path: str, default: Any) -> Any:
    """Give the value at a dotted path, which must have the type of `default`."""
    first, _separator, rest = path.partition(".")
    if rest:
        return get(get(table, first, {}), rest, default)
    value = table.get(key(table, first))
    if value is not None and not isinstance(value, type(default)):
        raise ContentError(f"{key(table, first)} must be {_KINDS[type(default)]}. Correct it.")
    if isinstance(value, list) and not all(isinstance(item, dict) for item in value):
        raise ContentError(f"{key(table, first)} must list objects. Correct it.")
    return default if value is None else value


def put(table: Table, name: str, value: Any) -> Any:
    table[key(table, name)] = value
    return value


def enter(table: Table, name: str, empty: Any) -> Any:
    """Give a field's value, after adding `empty` where it has none."""
    return put(table, name, get(table, name, empty))
