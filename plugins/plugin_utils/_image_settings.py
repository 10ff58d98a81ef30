"""The variables that shape an image, as its manifest keeps them and a repeated build takes them back."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from ..module_utils._base import state_file
from ..module_utils._base.errors import GpufleetError
from . import _declarations

ValueOf = Callable[[str, Any], Any]  # gives a variable's value, from its name and its default
# By prefix, how the rest of a name begins. The variables that this leaves out are about live nodes.
_SHAPING = {
    "gpufleet_": "image_(?!manifest)|epel_|add_epel|apptainer|fabric|enroot|pyxis|health|expected_|rails|"
    "doctor_(ignore|timeout|severity|bulletins)",
    "slurm_gpu_": "config|munge_key_|compute_modes|epilog_check|spank|autodetect|gpus|packages|repo_url|key_",
    "image_registry_": "address|certificate",
    **dict.fromkeys(("nvidia_driver_", "nvidia_container_toolkit_", "gpu_runtime_", "gpu_config_"), ""),
    **dict.fromkeys(("gpu_health_", "dgx_image_", "apptainer_", "gpu_fabric_", "enroot_", "pyxis_"), ""),
}
_CHOOSING_VERSIONS = """gpufleet_image_kernel nvidia_driver_branch nvidia_driver_package_version nvidia_driver_modules
nvidia_container_toolkit_version""".split()
_KEY_COMMAND = "slurm_gpu_munge_key_command"  # it is declared as no secret, but one of its words may be a token
_LOGIN_IN_ADDRESS = re.compile(r"://[^/\s]*@")
_FIELDS = {"gpu": str, "kernel": str, "driver": dict, "packages": dict}
_LATER_FIELDS = {"settings": dict, "withheld": list, "tarball": dict}


@cache
def _declared() -> dict[str, dict[str, Any]]:
    """Describe each variable that shapes an image. The root and the tarball, which have no default, only locate it."""
    return {
        name: entry
        for prefix, beginning in _SHAPING.items()
        for name, entry in _declarations.argument_spec(_declarations.declaration(prefix)).items()
        if "default" in entry and re.match(beginning, name.removeprefix(prefix))
    }


def stated(value_of: ValueOf) -> dict[str, Any]:
    """Find the variables that differ from their defaults. Of one that may hold a secret, keep only the name."""
    settings, withheld = {}, []
    for name, entry in sorted(_declared().items()):
        text = json.dumps(value_of(name, entry["default"]), default=str)
        if json.loads(text) == entry["default"]:
            continue
        if entry.get("no_log") or name == _KEY_COMMAND or _LOGIN_IN_ADDRESS.search(text):
            withheld.append(name)
        else:
            settings[name] = json.loads(text)
    return {"settings": settings, "withheld": withheld}


def read_manifest(path: str) -> dict[str, Any]:
    if not (manifest := state_file.load(path, 1, _FIELDS, _LATER_FIELDS)):
        raise GpufleetError(f"{path}: no such file on the Ansible controller. Check gpufleet_image_manifest.")
    versions = (manifest["driver"].get("version"), *manifest["packages"].values())
    if not all(isinstance(version, str) for version in versions):
        raise state_file.damaged(path, 1)
    return manifest


def to_repeat(manifest: Mapping[str, Any], path: str, value_of: ValueOf) -> dict[str, Any]:
    """Give the manifest's variables, and the defaults of those that this run sets and that build did not."""
    withheld = manifest.get("withheld", [])
    if unknown := sorted(manifest.get("settings", {}).keys() - _declared().keys()):
        raise GpufleetError(
            f"{path}: {unknown[0]} is no setting of an image. Delete that key from the manifest, or use a newer "
            "gpufleet."
        )
    for name in withheld:
        if not value_of(name, None):
            raise GpufleetError(f"{path} lacks the value of {name}, which may be a secret. Set that variable.")
    if "settings" not in manifest:  # the first release kept none
        return {}
    defaults = {name: _declared()[name]["default"] for name in stated(value_of)["settings"]}
    return {name: value for name, value in (defaults | manifest["settings"]).items() if name not in withheld}


def choosing_versions(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Give the value of each variable that chooses a version, by `settings` or else by default."""
    return {name: settings.get(name, _declared()[name]["default"]) for name in _CHOOSING_VERSIONS}
