"""The variables that shape an image, as its manifest keeps them."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

_ROLES = (
    "_settings nvidia_driver nvidia_container_toolkit gpu_runtime dgx_image slurm_gpu apptainer gpu_config gpu_health"
)
# Of these two roles' variables, most are about live nodes.
_OF_MIXED_ROLES = re.compile(
    r"gpufleet_(?:image_(?!manifest)|epel_|add_epel|apptainer|health|expected_gpus|doctor_(?:ignore|timeout))"
    r"|slurm_gpu_(?:config|munge_key_|compute_modes|spank|autodetect|gpus|packages|repo_url|key_)"
)
_SECRET_NAME, _LOGIN_IN_ADDRESS = re.compile(r"_(?:logins|api_key|key_command)$"), re.compile(r"://[^/\s]*@")


def defaults() -> dict[str, Any]:
    found: dict[str, Any] = {"image_registry_address": "", "image_registry_certificate": ""}
    for role in _ROLES.split():
        text = (Path(__file__).parents[2] / "roles" / role / "defaults/main.yml").read_text(encoding="utf-8")
        is_mixed = role in ("_settings", "slurm_gpu")
        found |= {
            name: value for name, value in yaml.safe_load(text).items() if not is_mixed or _OF_MIXED_ROLES.match(name)
        }
    return found


def stated(value_of: Callable[[str, Any], Any]) -> dict[str, Any]:
    """Those that differ from their defaults. Of one that may hold a secret, only the name is kept."""
    settings, withheld = {}, []
    for name, default in sorted(defaults().items()):
        text = json.dumps(value_of(name, default), default=str)
        if json.loads(text) == default:
            continue
        if _SECRET_NAME.search(name) or _LOGIN_IN_ADDRESS.search(text):
            withheld.append(name)
        else:
            settings[name] = json.loads(text)
    return {"settings": settings, "withheld": withheld}
