"""What nvidia_container_toolkit wrote, and is no longer asked for."""

from __future__ import annotations

import os
from functools import cache

from .._base import commands, leftovers
from .._base.config_file import ConfigFile
from .._base.data import KeyPath, Table, merged
from .._base.run import Run
from .._editors import toml_text
from .._system import unit_leftovers
from . import cdi, cdi_units, nvidia_runtime

_NO_CGROUPS = ("nvidia-container-cli", "no-cgroups")  # auto sets it, or leaves it for a rootless Docker
_LOW_LEVEL = ("nvidia-container-runtime", "runtimes")  # which gpu_runtime writes for CRI-O
_FOR_PODS = "accept-nvidia-visible-devices-"  # the keys that kubernetes_gpu writes
_SIGNS_OF_PODS = ("/var/lib/kubelet", "/etc/rancher")


def of_config(file: ConfigFile, present: Table, kept: Table, asked: Table) -> tuple[Table, leftovers.Settings]:
    """Give the settings to save in config.toml, and what is to be settled after that."""
    settings = leftovers.Settings(file.run, file.path, present)
    fresh = merged(settings.site, asked)

    @cache
    def rejection() -> str | None:
        complaint = nvidia_runtime.complaint(toml_text.rewrite(file.text, present, fresh))
        is_new = complaint and complaint != nvidia_runtime.complaint(toml_text.rewrite(file.text, present, kept))
        return f"NVIDIA's runtime would start no container: {complaint}" if is_new else None

    return settings.prune(kept, fresh, _is_for_others, lambda key: rejection()), settings


def _is_for_others(key: KeyPath) -> bool:
    if str(key[0]).startswith(_FOR_PODS):
        return bool(commands.which("kubelet")) or any(map(os.path.isdir, _SIGNS_OF_PODS))
    return key == _NO_CGROUPS or (key == _LOW_LEVEL and bool(commands.which("crio")))


def of_cdi(run: Run) -> None:
    """Deal with what keeps the CDI spec. The spec itself stays for the containers that run, and is gone at boot."""
    unit_leftovers.of_own(run, (cdi_units.AT_BOOT.name, cdi_units.OWN.name))
    for path in (cdi_units.CONDITION_PATH, cdi.ENV_PATH):
        leftovers.of_file(run, leftovers.file_entry(run, path))
