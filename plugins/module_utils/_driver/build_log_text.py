"""Picks out what matters in a compiler's log."""

from __future__ import annotations

import re

_ERROR = re.compile(r"(?:\berror|\bERROR):|\*\*\* ")


def errors(log: str, limit: int = 12) -> str:
    """Find the errors. A parallel build goes on after one, so the log's end seldom shows it."""
    lines = log.splitlines()
    return "\n".join([line for line in lines if _ERROR.search(line)][:limit] or lines[-limit:])
