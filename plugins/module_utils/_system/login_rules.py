"""Chooses the login for an image registry."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from .._base.errors import GpufleetError


class Logins(NamedTuple):
    ngc_api_key: str
    by_registry: dict[str, Any]  # as the user wrote it: by host, a username and a password


def for_registry(registry: str, logins: Logins, role: str) -> tuple[str, str] | None:
    """Give the username and password that are for this registry, and so never those of another."""
    entries = {host.lower(): entry for host, entry in logins.by_registry.items()}
    if logins.ngc_api_key:
        entries.setdefault("nvcr.io", {"username": "$oauthtoken", "password": logins.ngc_api_key})
    entry = entries.get(registry)
    if entry is None:
        return None
    if not isinstance(entry, Mapping) or entry.keys() != {"username", "password"}:
        raise GpufleetError(f"{role}_logins needs a username and a password for {registry}, and nothing else.")
    return str(entry["username"]), str(entry["password"])
