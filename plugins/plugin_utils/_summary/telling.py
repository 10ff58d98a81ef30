"""Turns a step's result into its entries of the account."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from .account import Entry, Kind


def entries(host: str, result: Mapping[str, Any], *, concerns_cluster: bool = False) -> Iterator[Entry]:
    """Read `actions`, `pending`, a failure, and the `digest` that `Run` has kept of them."""
    digest = result.get("digest", {})
    interruptions = digest.get("interruptions", [])
    for action in result.get("actions", ()):
        if action in interruptions:
            yield Entry(host, Kind.INTERRUPTION, action)
        else:
            yield Entry(host, Kind.CLUSTER_CHANGE if concerns_cluster else Kind.CHANGE, action)
    yield from (Entry(host, Kind.PENDING, text) for text in result.get("pending", ()))
    for kind in (Kind.HEADLINE, Kind.LEFTOVER, Kind.NOTICE):
        yield from (Entry(host, kind, text) for text in digest.get(kind.value, ()))
    if result.get("failed"):
        yield Entry(host, Kind.SETBACK, str(result.get("msg", "")))
