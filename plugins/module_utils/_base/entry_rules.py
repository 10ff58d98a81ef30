"""One entry of the record: what undoing it gives, and what a later write of the same thing makes of it."""

from __future__ import annotations

from typing import Any, Literal, TypedDict

from . import undo_rules
from .data import MISSING

TANGLED: Any = object()
_KINDS = ("setting", "file", "package", "unit", "stream")


class _Identity(TypedDict):
    kind: Literal["setting", "file", "package", "unit", "stream"]
    name: str  # of the package, unit or stream, or the file's path


class Entry(_Identity, total=False):
    """`earlier` or `written` is left out where there was, or is, nothing."""

    key: list[str | int]  # a setting's place in its file
    earlier: Any
    written: Any
    replaced: list[Any]  # what a second write found, if anything, until that write is known to have taken
    is_tangled: bool  # the site's edits of a file have touched ours
    is_pruning: bool  # it stands for all under a top-level key, of which the daemon may still have a pruned value


def is_whole(entry: Any) -> bool:
    if not (isinstance(entry, dict) and entry.get("kind") in _KINDS and isinstance(entry.get("name"), str)):
        return False
    replaced = entry.get("replaced", [])
    if not isinstance(replaced, list):
        return False
    if entry["kind"] == "setting":
        key = entry.get("key")
        return isinstance(key, list) and bool(key) and all(type(step) in (str, int) for step in key)
    texts = [entry.get("earlier", ""), entry.get("written", ""), *replaced]
    return entry["kind"] != "file" or all(isinstance(text, str) for text in texts)


def without_missing(entry: Entry) -> Entry:
    """Copy an entry, less the values that are MISSING."""
    known = entry.copy()
    if known.get("earlier") is MISSING:
        del known["earlier"]
    if known.get("written") is MISSING:
        del known["written"]
    return known


def value_without(entry: Entry, present: Any) -> Any:
    """Take our write out of a setting's present value."""
    written = entry.get("written", MISSING)
    if "replaced" in entry:
        replaced = entry["replaced"][0] if entry["replaced"] else MISSING
        present = undo_rules.undo_value(replaced, written, present)
        written = replaced
    return undo_rules.undo_value(entry.get("earlier", MISSING), written, present)


def text_without(entry: Entry, present: str) -> str | None:
    """Take our write out of a file's text. Return None for no file, and TANGLED if the site's edits are in the way."""
    if entry.get("is_tangled"):
        return TANGLED  # type: ignore[no-any-return]
    written, replaced = entry.get("written"), entry.get("replaced", [])
    if "earlier" not in entry:
        is_ours_alone = (written is None and not replaced) or present in (written, *replaced)
        return None if is_ours_alone else TANGLED
    text: str | None = present
    for older, newer in zip([*replaced, entry["earlier"]], [written or "", *replaced]):
        text = None if text is None else undo_rules.undo_text(older, newer, text)
    return TANGLED if text is None else text


def updated(first: Entry, entry: Entry) -> Entry:
    """Join a later write to the first one's entry.

    It keeps its first `earlier`, or its lack of one, with what the site has changed between the two writes.
    """
    result, later = first.copy(), entry.copy()
    result.pop("written", None)
    result.pop("replaced", None)
    found = later.pop("earlier", MISSING)
    result.update(later)
    if first["kind"] == "setting":
        result["earlier"] = value_without(first, found)
        result["replaced"] = [] if found is MISSING else [found]
    elif first["kind"] == "file" and isinstance(found, str) and "written" in first:
        text = text_without(first, found)
        if text is TANGLED:
            result["is_tangled"] = True
        else:
            result["earlier"] = MISSING if text is None else text
        result["replaced"] = [found]
    return without_missing(result)
