"""Text from a node, made fit to show."""

from __future__ import annotations


def line(text: object, limit: int = 600) -> str:
    """Make one line, with nothing in it that a terminal would act on or XML would refuse."""
    words = " ".join(str(text).split())
    shown = words if words.isprintable() else "".join(one if one.isprintable() else "\ufffd" for one in words)
    return shown if len(shown) <= limit else f"{shown[: limit - 3]}..."
