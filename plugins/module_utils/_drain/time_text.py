"""The schedulers' ways to write a length of time."""

from __future__ import annotations

import re


def seconds(text: str) -> int | None:
    """Read [days-][[hours:]minutes:]seconds. Anything else, such as UNLIMITED, gives None."""
    if not (found := re.fullmatch(r"(?:(\d+)-)?(?:(?:(\d+):)?(\d+):)?(\d+)(?:\.\d*)?", text.strip())):
        return None
    days, hours, minutes, rest = (int(part or 0) for part in found.groups())
    return ((days * 24 + hours) * 60 + minutes) * 60 + rest
