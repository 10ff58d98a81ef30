"""Lines of ours inside a file that the site also writes."""

from __future__ import annotations

import re
from collections.abc import Sequence

from .._base.errors import ContentError
from .._base.text import line_number, newline_of


def replaced(text: str, title: str, lines: Sequence[str]) -> str:
    """Put `lines` in the block of that title. With none, take the block out."""
    newline = newline_of(text)
    begin, end = f"# BEGIN gpufleet: {title}", f"# END gpufleet: {title}"
    block = "".join(line + newline for line in (begin, *lines, end)) if lines else ""
    if match := re.search(rf"{_loosely(begin)}.*?{_loosely(end)}[ \t]*(?:\r?\n|\r|\Z)", text, re.S | re.I):
        unchanged = match[0].split() == block.split()
        return text if unchanged else text[: match.start()] + block + text[match.end() :]
    if match := re.search(_loosely(begin), text, re.I):
        raise ContentError(f"this block has no end. Put `{end}` below it.", line_number(text, match.start()))
    return text + (newline if block and text and not text.endswith(("\n", "\r")) else "") + block


def _loosely(marker: str) -> str:
    return r"\s*".join(map(re.escape, marker.split()))
