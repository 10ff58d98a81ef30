"""The file in which the gpu_config role keeps what was declared."""

from __future__ import annotations

from typing import Any

from .._base import state_file

PATH = "/etc/gpufleet/gpus.json"
FORMAT = 1


def load() -> dict[str, Any]:
    return state_file.load(PATH, FORMAT, {"settings": list, "mig": list}) or {"settings": [], "mig": []}
