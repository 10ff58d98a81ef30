"""Logins to image registries."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._base.errors import GpufleetError


def for_registry(registry: str, options: Mapping[str, Any], role: str) -> tuple[str, str] | None:
    """Only the registry that a login is for ever gets it."""
    ngc = {"nvcr.io": {"username": "$oauthtoken", "password": options["ngc_api_key"]}} if options["ngc_api_key"] else {}
    entry = {**ngc, **{host.lower(): entry for host, entry in options["logins"].items()}}.get(registry)
    if entry is not None and not (isinstance(entry, Mapping) and entry.keys() == {"username", "password"}):
        raise GpufleetError(f"{role}_logins needs a username and a password for {registry}, and nothing else.")
    return (str(entry["username"]), str(entry["password"])) if entry else None
