"""Finds what one of Bright's objects has that another lacks, down through their submodes."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from .._base.errors import GpufleetError
from . import loss_rules
from .cmsh import Cmsh
from .cmsh_text import word

Place = Sequence[str]  # the lines that lead to an object


def lost(cmsh: Cmsh, old: Place, new: Place, ignored: Collection[str] = (), *, is_clone: bool = False) -> list[str]:
    """List what the new object lacks. What cmsh does not show counts, unless it is our clone and has as much."""
    before, after = cmsh.show(old), cmsh.show(new)
    found = [f"{name} {before[name] or 'unset'}" for name in loss_rules.plain_values(before, after, ignored)]
    for name in (name for name in before if name not in ignored):
        try:
            found += _within(cmsh, old, new, name, before[name], after.get(name, ""))
        except GpufleetError:
            if not (is_clone and before[name] == after.get(name)):
                found.append(f"perhaps its {name}, which cmsh did not show")
    return found


def _within(cmsh: Cmsh, old: Place, new: Place, name: str, value: str, other: str) -> list[str]:
    """Compare a property that `show` gives only the size of."""
    if loss_rules.is_long_text(value) and value == other:  # another size is a difference already
        return [name] if cmsh.get(old, name) != cmsh.get(new, name) else []
    if not loss_rules.has_submode_content(value):
        return []
    mode = loss_rules.mode_of(name)
    compare = _objects if loss_rules.is_collection(value) else lost
    return [f"{one} in {mode}" for one in compare(cmsh, [*old, mode], [*new, mode])]


def _objects(cmsh: Cmsh, old: Place, new: Place) -> list[str]:
    if not (before := cmsh.show_each(old)):
        raise GpufleetError("It shows none.")
    found = loss_rules.objects(before, cmsh.show_each(new))
    for table in before:
        is_deep = any(
            loss_rules.is_long_text(value) or loss_rules.has_submode_content(value) for value in table.values()
        )
        if is_deep and (key := loss_rules.key_of(table)) not in found:
            entry = f"use {word(key, 'A name')}"
            if lost(cmsh, [*old, entry], [*new, entry]):
                found.append(key)
    return found
