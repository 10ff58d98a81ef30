"""Lists what an air-gapped site has to bring inside."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .._system.platform_rules import Distribution
from .repository_rules import Repository

FORMAT = 1
_KINDS = ("repositories", "keys", "packages", "images")


def of_role(
    system: Distribution,
    architecture: str,
    repositories: Sequence[Repository],
    packages: Sequence[str],
    images: Sequence[str] = (),
) -> dict[str, Any]:
    return {
        "system": f"{system.repository}-{architecture}",
        "repositories": [repository.url for repository in repositories],
        "keys": [{"url": repository.key_url, "fingerprint": repository.fingerprint} for repository in repositories],
        "packages": list(packages),
        "images": list(images),
    }


def report(by_host: Mapping[str, Iterable[Mapping[str, Any]]], unanswered: Sequence[str]) -> dict[str, Any]:
    systems: dict[str, dict[str, list[Any]]] = {}
    for host, of_roles in by_host.items():
        for needs in of_roles:
            listed = systems.setdefault(needs["system"], {kind: [] for kind in ("hosts", *_KINDS)})
            for kind, items in listed.items():
                more = [host] if kind == "hosts" else needs[kind]
                items += [item for item in more if item not in items]
                items.sort(key=str)
    return {"format": FORMAT, "unanswered": sorted(unanswered), "systems": dict(sorted(systems.items()))}
