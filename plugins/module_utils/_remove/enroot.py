"""Prunes our files for Enroot from a node that is no longer to have them. Its packages and users' directories stay."""

from __future__ import annotations

import os
from functools import partial

from .._base import leftovers
from .._base.entry_rules import Entry
from .._base.run import Run
from .._enroot.api import installation, paths
from .._pyxis.api import removal as pyxis
from . import texts


def prune(run: Run, config: str, *, pyxis_is_pruned: bool) -> None:
    """`pyxis_is_pruned` says that this run has taken our Pyxis away, or in a preview would have."""
    left = list(filter(_is_left, paths.entries_among(leftovers.noted(run, "file"))))
    obstacle = partial(_obstacle, config, previews_pyxis=pyxis_is_pruned and run.check_mode)
    if left and leftovers.should_prune(run, "Enroot's settings, hooks and logins", obstacle):
        for entry in left:
            if texts.restore_file(run, entry):
                leftovers.forget(run, entry)


def _is_left(entry: Entry) -> bool:
    if texts.has_text(entry):
        return leftovers.is_left(entry)
    return os.path.lexists(entry["name"]) and not paths.is_sites_hook(entry)


def _obstacle(config: str, *, previews_pyxis: bool) -> str | None:
    if lines := pyxis.lines_in_force(config, as_if_pruned=previews_pyxis):
        remedy = "Prune Pyxis too" if lines[0].is_ours else "Take that line out first"
        return (
            f"{lines[0].place} loads Pyxis, whose jobs need them. {remedy}, or set gpufleet_enroot to true to keep "
            "them."
        )
    if busy := installation.obstacle():
        return f"{busy}. Run again once those processes have ended."
    return None
