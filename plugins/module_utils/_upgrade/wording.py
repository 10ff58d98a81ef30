"""Puts one node's move into words."""

from __future__ import annotations

from .._base import versions
from .state import Side, Upgrade

_RELOAD = "load the installed driver"


def line(upgrade: Upgrade, *, cancels: bool) -> str:
    """Name each version that changes, and each package that goes."""
    start, goal = (upgrade.new, upgrade.old) if cancels else (upgrade.old, upgrade.new)
    moves = [f"{part} {before} to {after}" for part, before, after in _changes(start, goal)]
    moves += [f"remove {name}" for name in start.packages if name not in goal.packages]
    text = ", ".join(moves) or _RELOAD
    if cancels:
        return f"To be called off: {text}"
    return f"To be finished: {text}" if upgrade.has_begun else text


def headline(start: Side, goal: Side) -> str:
    """Say it in a few words that start with a verb, for the fleet's summary."""
    parts, last = [], ""
    for part, before, after in _changes(start, goal):
        verb = "downgrade" if versions.rpm_order(after or "") < versions.rpm_order(before or "") else "upgrade"
        parts.append(f"{'' if verb == last else f'{verb} '}{part} {before} to {after}")
        last = verb
    return ", ".join(parts) or _RELOAD


def _changes(start: Side, goal: Side) -> list[tuple[str, str | None, str | None]]:
    before, after = start.versions(), goal.versions()
    return [(part, before[part], after[part]) for part in before if before[part] != after[part]]
