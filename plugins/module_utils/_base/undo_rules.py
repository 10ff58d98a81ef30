"""Taking an edit back out of a text or a value that others have edited since."""

from __future__ import annotations

from typing import Any

from . import line_diff_rules
from .data import MISSING, same


def undo_text(earlier: str, written: str, present: str) -> str | None:
    """Take our edit out of `present`. Return None where a later edit has touched the same lines."""
    base = written.splitlines(keepends=True)
    edits = dict.fromkeys(_edits(base, earlier) + _edits(base, present))
    merged: list[str] = []
    place = 0
    for start, end, lines in sorted(edits, key=lambda edit: edit[:2]):
        if start < place:
            return None
        merged += [*base[place:start], *lines]
        place = end
    merged += base[place:]
    ended = [line if line.endswith("\n") else f"{line}\n" for line in merged[:-1]]
    return "".join(ended + merged[-1:])


def _edits(base: list[str], text: str) -> list[tuple[int, int, tuple[str, ...]]]:
    lines = text.splitlines(keepends=True)
    spans = line_diff_rules.edits(base, lines)
    return [(span.old_from, span.old_to, tuple(lines[span.new_from : span.new_to])) for span in spans]


def undo_value(earlier: Any, written: Any, present: Any) -> Any:
    """Take our edit out of `present`, and keep what was changed since. MISSING stands for no value."""
    if same(written, present):
        return earlier
    if isinstance(written, dict) and isinstance(present, dict):
        if earlier is MISSING and not all(isinstance(value, dict) for value in written.values()):
            return present  # a record such as a runtime's, of which a part would be no use
        before = earlier if isinstance(earlier, dict) else {}
        values = {
            key: undo_value(before.get(key, MISSING), written.get(key, MISSING), present.get(key, MISSING))
            for key in {**present, **before}
        }
        return {key: value for key, value in values.items() if value is not MISSING}
    if isinstance(written, list) and isinstance(present, list):
        items = earlier if isinstance(earlier, list) else []
        kept = [item for item in present if item in items or item not in written]
        is_whole = all(item in present for item in written if item not in items)
        return [item for item in items if is_whole and item not in written and item not in kept] + kept
    return present
