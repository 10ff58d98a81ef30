"""What a host is told of itself, before it has been asked anything."""

from __future__ import annotations

from dataclasses import dataclass

from ..settings import HostSettings, SourceSettings


@dataclass(frozen=True)
class Member:
    """A host as the inventory has it."""

    name: str
    is_in_play: bool
    is_controller: bool
    is_node: bool
    address: str
    settings: HostSettings


@dataclass(frozen=True)
class Supplies:
    """What a host installs from."""

    source: SourceSettings
    spank_source: str = ""
