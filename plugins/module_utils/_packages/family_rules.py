"""The policy that a feature hands over, to have its packages kept at one version."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

Installed = Mapping[str, str]  # versions by name


class Family(NamedTuple):
    name: str  # of apt's pin file, and of dnf's module
    title: str  # of the block in dnf's lock list
    noun: str  # starts a message about it
    pin_heading: str
    globs: tuple[str, ...]
    members: Callable[[Installed, str], list[str]]  # those of one version
    is_core: Callable[[str], bool]  # a transaction may bring no such package at another version
    leader: Callable[[Installed], str | None]  # the package that gives the family its version
    companions: Callable[[Installed], list[str]]  # which apt holds too, each at its own version
    companions_warning: str  # follows their names
