"""Small versioned JSON files of our own."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import Any

from . import files, strict_json
from .data import is_exactly
from .errors import GpufleetError, about

DIRECTORY = "/var/lib/gpufleet"


def dumps(version: int, content: Mapping[str, Any]) -> str:
    return json.dumps({"format": version, **content}, indent=1) + "\n"


def load(
    path: str, version: int, fields: Mapping[str, type], optional: Mapping[str, type] | None = None
) -> dict[str, Any] | None:
    """Read `fields`, and those of `optional` that the file has, or None where there is no such file."""
    if not os.path.exists(path):
        return None
    with about(path):
        content = strict_json.parse(files.read_text(path, strict=True))
    fields = {**fields, **{name: kind for name, kind in (optional or {}).items() if name in content}}
    if content.get("format") != version or any(
        not is_exactly(content.get(name), kind) for name, kind in fields.items()
    ):
        raise damaged(path, version)
    return {name: content[name] for name in fields}


def damaged(path: str, version: int) -> GpufleetError:
    return GpufleetError(
        f"{path}: not in format {version}, or incomplete. If a newer gpufleet wrote it, use that version; "
        "otherwise restore it from a backup or move it away."
    )
