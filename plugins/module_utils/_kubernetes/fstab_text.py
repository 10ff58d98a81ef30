"""Comments out the swap that /etc/fstab starts at boot."""

from __future__ import annotations

import re

_SWAP = re.compile(r"^(?=[ \t]*[^#\s]\S*[ \t]+\S+[ \t]+swap(?![^\s])(?![ \t]+(?:\S*,)?noauto\b))", re.M)


def without_swap(text: str) -> str:
    return _SWAP.sub("# ", text)
