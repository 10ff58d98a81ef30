"""One entry of the record: what undoing it gives, and what a later write of the same thing makes of it.

An entry has `replaced` while a second write is not known to have taken. It holds what that write found there, in a
list that is empty for nothing.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from . import undo_rules
from .data import MISSING

Entry = Mapping[str, Any]
TANGLED: Any = object()
_KINDS = ("setting", "file", "package", "unit", "stream")


def is_whole(entry: Any) -> bool:
    if not (isinstance(entry, dict) and entry.get("kind") in _KINDS and isinstance(entry.get("name"), str)):
        return False
    if not isinstance(replaced := entry.get("replaced", []), list):
        return False
    if entry["kind"] == "setting":
        return isinstance(key := entry.get("key"), list) and bool(key) and all(type(s) in (str, int) for s in key)
    texts = [entry.get("earlier", ""), entry.get("written", ""), *replaced]
    return entry["kind"] != "file" or all(isinstance(text, str) for text in texts)


def value_without(entry: Entry, present: Any) -> Any:
    earlier, written = entry.get("earlier", MISSING), entry.get("written", MISSING)
    if "replaced" in entry:
        replaced = [*entry["replaced"], MISSING][0]
        present, written = undo_rules.of_value(replaced, written, present), replaced
    return undo_rules.of_value(earlier, written, present)


def text_without(entry: Entry, present: str) -> str | None:
    """None for no file, and TANGLED where the site's edits are in the way."""
    if entry.get("is_tangled"):
        return TANGLED  # type: ignore[no-any-return]
    written, replaced = entry.get("written"), entry.get("replaced", [])
    if "earlier" not in entry:
        return None if (written is None and not replaced) or present in (written, *replaced) else TANGLED
    text: str | None = present
    for older, newer in zip([*replaced, entry["earlier"]], [written or "", *replaced]):
        text = None if text is None else undo_rules.of_text(older, newer, text)
    return TANGLED if text is None else text


def updated(first: Entry, entry: Entry) -> dict[str, Any]:
    """It keeps its first `earlier`, or its lack of one, with what the site has changed between the two writes."""
    result = {name: value for name, value in first.items() if name not in ("written", "replaced")}
    result |= {name: value for name, value in entry.items() if name != "earlier"}
    found = entry.get("earlier", MISSING)
    if first["kind"] == "setting":
        result |= {"earlier": value_without(first, found), "replaced": [found] * (found is not MISSING)}
    elif first["kind"] == "file" and isinstance(found, str) and "written" in first:
        text = text_without(first, found)
        result |= {"is_tangled": True} if text is TANGLED else {"earlier": MISSING if text is None else text}
        result["replaced"] = [found]
    return {name: value for name, value in result.items() if value is not MISSING}
