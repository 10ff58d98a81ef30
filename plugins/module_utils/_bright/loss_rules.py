"""Compares what cmsh shows of two objects: what a node would lose with the second in place of the first."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence

Table = Mapping[str, str]
_OF_NO_EFFECT = ("revision", "notes")
_SUBMODES = {"filesystemmounts": "fsmounts", "filesystemexports": "fsexports"}
_OTHER_SCHEDULERS = re.compile(r"(?:pbs\w*|lsf|uge|sge|torque|openlava|htcondor)client|kubelet|kubernetes::node")


def is_long_text(value: str) -> bool:
    return bool(re.fullmatch(r"<[\d.]+ ?(?:[KMG]i?)?(?:B|bytes)>", value))


def is_collection(value: str) -> bool:
    return bool(re.fullmatch(r"<\d+ in submode>", value))


def is_submode(value: str) -> bool:
    return value == "<submode>" or is_collection(value)


def has_submode_content(value: str) -> bool:
    return is_submode(value) and value != "<0 in submode>"


def key_of(table: Table) -> str:
    return table.get("alias") or table.get("mountpoint") or table.get("name") or next(iter(table.values()))


def mode_of(name: str) -> str:
    return _SUBMODES.get(name, name)


def plain_values(old: Table, new: Table, ignored: Collection[str] = ()) -> list[str]:
    """List the properties that differ. What both take from their images is the image's matter."""
    differing = []
    for name, value in old.items():
        other = new.get(name, "")
        is_inherited = "(software image:" in value and "(software image:" in other
        if value != other and name not in (*_OF_NO_EFFECT, *ignored) and not (is_submode(value) or is_inherited):
            differing.append(name)
    return differing


def objects(old: Sequence[Table], new: Sequence[Table]) -> list[str]:
    """Name the old objects that have no equal among the new."""
    return [key_of(table) for table in old if all(plain_values(table, other) for other in new)]


def excluded(old: str, new: str) -> list[str]:
    """List the entries of an exclude list that the other lacks."""
    kept = {" ".join(line.split()) for line in new.splitlines()}
    entries = (" ".join(line.split()) for line in old.splitlines())
    return [entry.rpartition(" ")[2] for entry in entries if entry and entry[0] != "#" and entry not in kept]


def other_scheduler(roles: Sequence[str]) -> str | None:
    return next(filter(_OTHER_SCHEDULERS.fullmatch, roles), None)
