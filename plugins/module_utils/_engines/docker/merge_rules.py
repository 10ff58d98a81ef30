"""Merges settings into daemon.json by what its keys mean."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from ..._base.data import KeyPath, Table, lookup, same, show, without
from ..._base.errors import ContentError, GpufleetError


class SettingsRequest(NamedTuple):
    """What docker_daemon_config is asked for."""

    settings: Table
    absent: Sequence[KeyPath] = ()
    replace: Sequence[str] = ()  # keys whose values are not merged


def _name(item: Any) -> Hashable:
    return str(item).partition("=")[0].strip()


def _address(item: Any) -> Hashable:
    return str(item).lower().rstrip("/")


# What makes two items of a list the same item. Any other list is one value, and is replaced whole.
_IDENTITY: dict[str, Callable[[Any], Hashable]] = {
    "exec-opts": lambda item: str(_name(item)).lower(),
    "labels": _name,
    "storage-opts": _name,
    "dns-opts": lambda item: str(item).partition(":")[0],
    "default-address-pools": lambda item: str(field(item, "base") or item),
    **dict.fromkeys(("dns", "dns-search", "registry-mirrors", "insecure-registries"), _address),
    **dict.fromkeys(("allow-nondistributable-artifacts", "host-gateway-ips"), _address),
    **dict.fromkeys(("authorization-plugins", "cdi-spec-dirs", "hosts", "node-generic-resources"), str),
}
_NAMED_VALUES = ("exec-opts", "labels", "storage-opts", "dns-opts", "default-address-pools")
# Inside these, Docker matches field names whatever their case.
_RECORDS = ("runtimes", "default-ulimits")


def apply(current: Table, settings: Table, absent: Sequence[KeyPath] = (), replace: Sequence[str] = ()) -> Table:
    result = current
    for path in absent:
        result = _without(result, path)
    result = dict(result)
    for key, value in settings.items():
        old = None if key in replace else result.get(key)
        if key in _IDENTITY and isinstance(old, list) and isinstance(value, list):
            result[key] = _merged_list(key, old, value)
        else:
            result[key] = _merged((key,), old, value)
    for path in absent:
        if not same(_without(result, path), result):
            raise GpufleetError(f"{show(path)} is in both settings and absent. Take it out of one of them.")
    return result


def field(record: Any, name: str) -> Any:
    """Read a field whatever its case, as Go does."""
    return record.get(_spelled(record, name)) if isinstance(record, dict) else None


def exec_option(config: Table, name: str) -> str | None:
    values = (item.partition("=") for item in config.get("exec-opts") or [])
    return next((value.strip() for key, _separator, value in values if key.strip().lower() == name), None)


def _spelled(record: Table, name: str) -> str:
    return next((key for key in record if key.lower() == name.lower()), name)


def _merged(path: tuple[str, ...], old: Any, new: Any) -> Any:
    if new is None:
        raise GpufleetError(f"settings: {show(path)} has no value. Give it one, or list it under absent to remove it.")
    if isinstance(new, (dict, list)) and old and type(old) is not type(new):
        raise ContentError(
            f"{show(path)} is not {'a mapping' if isinstance(new, dict) else 'a list'} in the file, so merging would "
            "lose what it holds. Correct it in the file, or name it in the option replace."
        )
    if not isinstance(new, dict):
        return new
    result = dict(old) if isinstance(old, dict) else {}
    for name, value in new.items():
        key = _spelled(result, name) if len(path) == 2 and path[0] in _RECORDS else name
        result[key] = _merged((*path, key), result.get(key), value)
    return result


def _merged_list(key: str, old: list[Any], new: list[Any]) -> list[Any]:
    identity = _IDENTITY[key]
    asked = {identity(item): item for item in new}
    result, seen = [], set()
    for item in old:
        if identity(item) not in asked or key not in _NAMED_VALUES:
            result.append(item)
        elif identity(item) not in seen:  # Docker versions disagree on which of two values counts
            result.append(asked[identity(item)])
        seen.add(identity(item))
    return result + [item for name, item in asked.items() if name not in seen]


def _without(config: Table, path: KeyPath) -> Table:
    """Remove a key, or a list's item that is given by its name or value."""
    key = str(path[0])
    items = lookup(config, path[:1])
    if len(path) == 2 and key in _IDENTITY and isinstance(items, list):
        return {**config, key: [item for item in items if _IDENTITY[key](item) != _IDENTITY[key](path[1])]}
    if isinstance(path[-1], int) and isinstance(lookup(config, path[:-1]), list):
        raise GpufleetError(f"absent: {show(path)} would remove another item on each run. Set the whole list instead.")
    return dict(without(config, path))
