"""Edits slurm.conf or cgroup.conf, as the module slurm_config asks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..._base.errors import GpufleetError
from ..._base.run import Run
from . import edit_rules, edited_files
from .slurm_text import name_of


class Request(NamedTuple):
    path: str
    root: str = "/"
    settings: Mapping[str, Any] = {}
    nodes: Mapping[str, Any] = {}
    partitions: Mapping[str, Any] = {}
    absent: Sequence[str] = ()
    replace: Sequence[str] = ()


def edit(run: Run, request: Request) -> None:
    for key in request.absent:
        if name_of(key) in map(name_of, request.settings):
            raise GpufleetError(f"{key} is in both settings and absent. Keep one.")
    settings = {**request.settings, **dict.fromkeys(request.absent)}
    with edited_files.opened(run, request.root) as slurm_files:
        document = slurm_files.document(slurm_files.inside(request.path))
        edited = edit_rules.apply(document, settings, request.nodes, request.partitions, request.replace)
        slurm_files.save(edited.texts)
