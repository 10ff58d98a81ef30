"""The node's record of what the roles added or replaced. It serves undo and pruning, and decides no other work."""

from __future__ import annotations

import json
import os
from typing import TypedDict

from . import entry_rules, files, strict_json
from .data import MISSING, differences
from .entry_rules import Entry
from .errors import GpufleetError, about

PATH = "/var/lib/gpufleet/record.json"
FORMAT = 1
_IDENTITY = ("kind", "name", "key")
_REMEDY = "If a newer gpufleet wrote it, use that version; otherwise restore it from a backup or move it away."


class Record(TypedDict):
    format: int
    entries: list[Entry]


def add(entries: list[Entry], path: str = PATH) -> None:
    files.make_directory(os.path.dirname(path))
    with files.locked(os.path.dirname(path)):
        known = {_identity(entry): entry for entry in load(path)["entries"]}
        for entry in entries:
            if "is_pruning" in entry:
                known = {_identity(one): one for one in _superseded(list(known.values()), entry)}
                continue
            first = known.get(_identity(entry))
            known[_identity(entry)] = entry_rules.updated(first, entry) if first else entry
        _store(list(known.values()), path)


def _superseded(noted: list[Entry], entry: Entry) -> list[Entry]:
    """Put a prune's entry in the place of all under its key. Once the prune is over, only what differs is kept."""
    others = [one for one in noted if (one["name"], one.get("key", [])[:1]) != (entry["name"], entry["key"])]
    if entry["is_pruning"]:
        return [*others, entry]
    for key, earlier, written in differences(entry.get("earlier", MISSING), entry.get("written", MISSING)):
        part = Entry(kind="setting", name=entry["name"], key=[*entry["key"], *key], earlier=earlier, written=written)
        others.append(entry_rules.without_missing(part))
    if any(one["kind"] == "setting" and one["name"] == entry["name"] for one in others):
        return others
    # Or undo would take a file that we began for wholly ours, with all that the site puts into it.
    return [one for one in others if one != {"kind": "file", "name": entry["name"]}]


def forget(entry: Entry, path: str = PATH) -> None:
    with files.locked(os.path.dirname(path)):
        noted = load(path)["entries"]
        if len(others := [one for one in noted if _identity(one) != _identity(entry)]) < len(noted):
            _store(others, path)


def confirm(entries: list[Entry], path: str = PATH) -> None:
    """Note that these writes have taken, so that a value from before them that turns up again is the site's."""
    taken = set(map(_identity, entries))
    with files.locked(os.path.dirname(path)):
        noted = load(path)["entries"]
        doubted = [entry for entry in noted if "replaced" in entry and _identity(entry) in taken]
        gone = [entry for entry in doubted if entry["kind"] == "file" and not entry.keys() & {"earlier", "written"}]
        for entry in doubted:
            del entry["replaced"]
        if doubted:  # a file that we have made and removed again leaves nothing to undo
            _store([entry for entry in noted if entry not in gone], path)


def replace(entries: list[Entry]) -> None:
    if entries:
        _store(entries, PATH)
    else:
        files.remove(PATH)


def load(path: str = PATH) -> Record:
    if not os.path.exists(path):
        return {"format": FORMAT, "entries": []}
    with about(path):
        record = strict_json.parse(files.read_text(path, strict=True))
    if record.get("format") != FORMAT or not isinstance(record.get("entries"), list):
        fault = "not a record" if record else "empty, and so not a record"
        raise GpufleetError(f"{path}: {fault} in format {FORMAT}. {_REMEDY}")
    for number, entry in enumerate(record["entries"], 1):
        if not entry_rules.is_whole(entry):
            raise GpufleetError(f"{path}: entry {number} is incomplete, or not in format {FORMAT}. {_REMEDY}")
    return {"format": FORMAT, "entries": record["entries"]}


def _store(entries: list[Entry], path: str) -> None:
    text = json.dumps({"format": FORMAT, "entries": entries}, indent=1, default=str)
    files.replace(path, f"{text}\n".encode(), mode=0o600)


def _identity(entry: Entry) -> str:
    return json.dumps([entry.get(name) for name in _IDENTITY])
