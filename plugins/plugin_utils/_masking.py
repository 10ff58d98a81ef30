"""Keeps passwords out of what people read. Data, such as an address that a later task uses, stays as it is."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any
from urllib.parse import unquote

from ansible.module_utils.common.parameters import remove_values

_FOR_PEOPLE = (
    "msg",
    "actions",
    "pending",
    "remarks",
    "digest",
    "warnings",
    "diff",
    "module_stdout",
    "module_stderr",
    "exception",
)


def secrets_among(values: Mapping[str, Any], spec: Mapping[str, Any]) -> Iterator[str]:
    """Find the passwords in the variables that `spec` marks with no_log, and in the proxy's address."""
    for name, value in values.items():
        if name == "gpufleet_proxy":
            yield from _in_address(str(value))
        elif spec[name].get("no_log"):
            yield from _texts(value)


def masked(result: Mapping[str, Any], secrets: Collection[str]) -> dict[str, Any]:
    return {key: without(value, secrets) if key in _FOR_PEOPLE else value for key, value in result.items()}


def without(value: Any, secrets: Collection[str]) -> Any:
    return remove_values(value, set(secrets)) if secrets else value


def _in_address(address: str) -> list[str]:
    """The part before the @ is a token where it has no colon."""
    match = re.match(r"(?:\w+://)?(?:[^:@]*:)?(.+)@", address)
    return [match[1], unquote(match[1])] if match else []


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping):
        value = [inner for key, inner in value.items() if key != "username"]
    if isinstance(value, list):
        for inner in value:
            yield from _texts(inner)
    elif value and not isinstance(value, bool):
        yield str(value)
