"""The slurm_config operation."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..._base.errors import GpufleetError
from ..._base.run import Run
from . import edit_rules, edited_files
from .slurm_text import name_of


def edit(run: Run, options: Mapping[str, Any]) -> None:
    if both := [key for key in options["absent"] if name_of(key) in map(name_of, options["settings"])]:
        raise GpufleetError(f"{both[0]} is in both settings and absent. Keep one.")
    settings = {**options["settings"], **dict.fromkeys(options["absent"])}
    with edited_files.opened(run, options["root"]) as group:
        document = group.document(group.inside(options["path"]))
        group.save(
            edit_rules.apply(document, settings, options["nodes"], options["partitions"], options["replace"]).texts
        )
