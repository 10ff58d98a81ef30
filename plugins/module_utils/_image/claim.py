"""One build at a time works on an image. The claim is on the build host, so no node inherits it."""

from __future__ import annotations

import os

from .._base import files, state_file
from .._base.errors import VerdictError
from .._base.node_lock import Owner
from . import root_directory

_FOLDER = "/run/gpufleet/builds"
_FIELDS = {"run": str, "controller": str, "pid": int, "name": str}


def take(root: str, builder: Owner, displaced: str | None = None) -> None:
    """Claim the root for this run, unless another has it. `displaced` is a run known to be over."""
    root_directory.check_place(root)
    files.make_directory(_FOLDER)
    with files.locked(_FOLDER):
        holder = state_file.load(_path(root), 1, _FIELDS)
        if holder and holder["run"] not in (builder.run, displaced):
            raise VerdictError(
                f"{root} is being built by {holder['name']}, as process {holder['pid']}. Let that end. "
                "If it ran on another controller and was cut short, set gpufleet_break_lock.",
                {"holder": holder},
            )
        files.replace(_path(root), state_file.dumps(1, builder._asdict()).encode())
    root_directory.remove_scratch(root)  # of a preview that was cut short


def release(root: str, builder: Owner) -> None:
    with files.locked(_FOLDER):
        holder = state_file.load(_path(root), 1, _FIELDS)
        if holder and holder["run"] == builder.run:
            root_directory.remove_scratch(root)
            files.remove(_path(root))


def _path(root: str) -> str:
    return os.path.join(_FOLDER, f"{root_directory.key_of(root)}.json")
