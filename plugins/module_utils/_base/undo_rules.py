"""Taking an edit back out of a text or a value that others have edited since."""

from __future__ import annotations

from typing import Any

from . import line_diff_rules
from .data import MISSING, same


def of_text(earlier: str, written: str, present: str) -> str | None:
    """None where a later edit has touched the same lines."""
    base = written.splitlines(keepends=True)
    ours, theirs = (_edits(base, text.splitlines(keepends=True)) for text in (earlier, present))
    merged, place = list[str](), 0
    for start, end, lines in sorted(dict.fromkeys(ours + theirs), key=lambda edit: edit[:2]):
        if start < place:
            return None
        merged += [*base[place:start], *lines]
        place = end
    merged += base[place:]
    return "".join(line if line.endswith("\n") or n == len(merged) else f"{line}\n" for n, line in enumerate(merged, 1))


def _edits(base: list[str], lines: list[str]) -> list[tuple[int, int, tuple[str, ...]]]:
    return [(a, b, tuple(lines[c:d])) for a, b, c, d in line_diff_rules.edits(base, lines)]


def of_value(earlier: Any, written: Any, present: Any) -> Any:
    """MISSING stands for no value. What was changed since stays."""
    if same(written, present):
        return earlier
    if isinstance(written, dict) and isinstance(present, dict):
        if earlier is MISSING and not all(isinstance(value, dict) for value in written.values()):
            return present  # a record such as a runtime's, of which a part would be no use
        before = earlier if isinstance(earlier, dict) else {}
        values = {
            k: of_value(*(side.get(k, MISSING) for side in (before, written, present))) for k in {**present, **before}
        }
        return {key: value for key, value in values.items() if value is not MISSING}
    if isinstance(written, list) and isinstance(present, list):
        items = earlier if isinstance(earlier, list) else []
        kept = [item for item in present if item in items or item not in written]
        is_whole = all(item in present for item in written if item not in items)
        return [item for item in items if is_whole and item not in written and item not in kept] + kept
    return present
