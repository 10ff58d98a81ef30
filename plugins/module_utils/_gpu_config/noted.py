"""The record's entries for the values that gpu_config has given the GPUs. Each has a GPU's UUID in place of a path."""

from __future__ import annotations

from .._base import leftovers
from .._base.entry_rules import Entry
from .._base.run import Run

PREFIX = "gpu:"


def entries(run: Run) -> list[Entry]:
    return [entry for entry in leftovers.noted(run, "setting") if entry["name"].startswith(PREFIX)]
