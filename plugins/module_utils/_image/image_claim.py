"""One build at a time works on an image. The claim is on the build host, so no node inherits it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from .._base import files, state_file
from .._base.errors import VerdictError
from .._base.run import Run
from . import image_root

_FOLDER = "/run/gpufleet/builds"
_FIELDS = {"run": str, "controller": str, "pid": int, "name": str}


def take(run: Run, options: Mapping[str, Any]) -> None:
    """`displaced` is a run known to be over."""
    root, builder = options["root"], options["builder"]
    image_root.check_place(root)
    files.make_directory(_FOLDER)
    with files.locked(_FOLDER):
        holder = state_file.load(_path(root), 1, _FIELDS)
        if holder and holder["run"] not in (builder["run"], options["displaced"]):
            raise VerdictError(
                f"{root} is being built by {holder['name']}, as process {holder['pid']}. Let that end. "
                "If it ran on another controller and was cut short, set gpufleet_break_lock.",
                {"holder": holder},
            )
        files.replace(_path(root), state_file.dumps(1, builder).encode())
    image_root.remove_scratch(root)  # of a preview that was cut short


def release(run: Run, options: Mapping[str, Any]) -> None:
    root = options["root"]
    with files.locked(_FOLDER):
        holder = state_file.load(_path(root), 1, _FIELDS)
        if holder and holder["run"] == options["builder"]["run"]:
            image_root.remove_scratch(root)
            files.remove(_path(root))


def _path(root: str) -> str:
    return os.path.join(_FOLDER, f"{image_root.key_of(root)}.json")
