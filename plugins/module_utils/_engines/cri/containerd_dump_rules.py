"""Judges an edit by `containerd config dump`, which shows what containerd makes of its files."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ..._base.data import Table, lookup
from ..request_rules import NAME

_OWN_TOP_KEYS = ("imports", "version", "disabled_plugins")
_OWN_CRI_KEYS = ("default_runtime_name", "enable_cdi")


def has_runtime(dump: Table) -> bool:
    return any(
        lookup(plugin, ("containerd", "runtimes", NAME)) is not None for plugin in dump.get("plugins", {}).values()
    )


def moved(before: Table, after: Table) -> list[tuple[str, ...]]:
    """List the settings that differ, apart from those that an edit of ours is about."""
    old, new = dict(_settings(before)), dict(_settings(after))
    # A plugin that was turned off has none of its defaults in the dump.
    keys = {**old, **new} if before.get("disabled_plugins") == after.get("disabled_plugins") else old
    return [key for key in keys if old.get(key) != new.get(key) and not _is_ours(key, old)]


def _is_ours(key: tuple[str, ...], old: dict[tuple[str, ...], Any]) -> bool:
    if key[0] in _OWN_TOP_KEYS or key[-1] in _OWN_CRI_KEYS or key[2:5] == ("containerd", "runtimes", NAME):
        return True
    # Where nvidia was the only runtime, runc is added to take its place.
    return key[2:5] == ("containerd", "runtimes", "runc") and not any(other[:5] == key[:5] for other in old)


def _settings(table: Table, prefix: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """List the values by their keys, less the empty ones, which mean the same as none."""
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _settings(value, (*prefix, name))
        elif value:
            yield (*prefix, name), value
