"""Sizes, images and drivers that are known not to work together on Azure."""

from __future__ import annotations

import re

from ...module_utils._base import versions
from ...module_utils._base.data import Table
from ...module_utils._base.errors import GpufleetError
from .document import get

EXTENSION = "NvidiaGpuDriverLinux"
_M60, _BEFORE_TURING = r"nv\d+s_v3", r"nc\d+r?s_v[23]|nd\d+r?s(_v2)?"
_AMD = r"nv\d+ah?s_v4|ng.*|.*_(v710|mi\d+x)_.*"


def has_gpus(given: str) -> bool:
    """Say whether a size has NVIDIA GPUs. A template's expression, which starts with a bracket, may have."""
    size = given.lower().removeprefix("standard_")
    return size.startswith(("nc", "nd", "nv", "[")) and not re.fullmatch(_AMD, size)


def check(pool: Table) -> list[str]:
    """Refuse a pool that cannot work, and list what is only worth knowing."""
    given = get(pool, "vmSize", "")
    size = given.lower().removeprefix("standard_")
    known = _without_expressions(pool)
    machine = get(get(known, "deploymentConfiguration", known), "virtualMachineConfiguration", {})
    extension = next((one for one in get(machine, "extensions", []) if get(one, "type", "") == EXTENSION), None)
    offer, sku = (get(machine, f"imageReference.{name}", "").lower() for name in ("offer", "sku"))
    has_open_modules = offer == "ubuntu-hpc" and sku in ("2204", "2404")
    if not has_gpus(given):
        raise GpufleetError(f"{given} has no NVIDIA GPU. Use a size such as Standard_NC4as_T4_v3.")
    if re.fullmatch(_M60, size):
        pinned = versions.parse(str(get(extension or {}, "settings", {}).get("driverVersion", "")))
        if not (535,) <= pinned < (536,) and (extension or has_open_modules):
            raise GpufleetError(
                f"{given} has a Tesla M60, which neither the extension's default driver nor the image's supports. "
                'Use the extension with "535.161" in cloud_batch_driver_version or in driverVersion.'
            )
    if re.fullmatch(_BEFORE_TURING, size) and has_open_modules:
        raise GpufleetError(
            f"{given} has a GPU that the open kernel modules of {offer} {sku} do not support. Use the image "
            "microsoft-dsvm:ubuntu-hpc:2204-v100 in cloud_batch_boot_image or in imageReference."
        )
    if extension and get(machine, "securityProfile.uefiSettings", {}).get("secureBootEnabled") is True:
        raise GpufleetError(
            "The driver extension does not work with Secure Boot. Turn Secure Boot off, or boot an image that has the "
            "driver."
        )
    if get(machine, "nodeAgentSkuId", "").endswith(("ubuntu 18.04", "ubuntu 20.04", "windows amd64")):
        raise GpufleetError("The bootstrap does not support this pool's system. Use Ubuntu 22.04 or newer.")
    notes = []
    if not get(machine, "containerConfiguration", {}):
        notes.append("The pool has no containerConfiguration, which container tasks need.")
    if not get(pool, "startTask.waitForSuccess", True):
        notes.append("The start task's waitForSuccess is now true, so that no task starts before the GPUs are ready.")
    return notes


def _without_expressions(table: Table) -> Table:
    kept = {name: value for name, value in table.items() if not (isinstance(value, str) and value.startswith("["))}
    return {name: _without_expressions(value) if isinstance(value, dict) else value for name, value in kept.items()}
