"""What one run of upgrade.yml has to tell all later ones, whichever hosts those have."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

_MOST_CLEARED = 100


class Failure(NamedTuple):
    """It stops the rollout until it is cleared."""

    host: str
    time: str
    cause: str

    @property
    def id(self) -> str:
        return f"{self.time} {self.host}"


class Place(NamedTuple):
    """A host that the upgrade has out of service."""

    names: list[str]  # its own, in its schedulers
    is_changing: bool = False  # its turn has begun, and nobody has seen how it ended


@dataclass
class Ledger:
    places: dict[str, Place] = field(default_factory=dict)  # by host. Each run checks them against the hosts
    failures: list[Failure] = field(default_factory=list)
    cleared: list[str] = field(default_factory=list)  # so that a host that was away brings no failure back


def merged(copies: Iterable[Ledger]) -> Ledger:
    """Join the hosts' copies. For a place, the later copy counts."""
    places: dict[str, Place] = {}
    failures: dict[str, Failure] = {}
    cleared: set[str] = set()
    for copy in copies:
        places |= copy.places
        failures |= {failure.id: failure for failure in copy.failures}
        cleared.update(copy.cleared)
    standing = [failure for name, failure in sorted(failures.items()) if name not in cleared]
    return Ledger(places, standing, sorted(cleared)[-_MOST_CLEARED:])
