"""Checks the bright role's variables, and says what else its steps tell one another."""

from __future__ import annotations

import re
from typing import NamedTuple

from .._base.errors import GpufleetError, about
from .._editors import hostlist
from .cmsh_text import phrase, word
from .settings import BrightSettings

_NAMES = ("image", "category", "base_category", "network", "slurm_instance", "slurm_queue", "slurm_overlay")
_OPTIONAL_WORDS = ("image_root", "thin_pool_disk", "slurm_oversubscribe")


class Image(NamedTuple):
    root: str  # in a preview that would unpack it, a copy's
    kernel: str
    is_too_old: bool  # for the roles
    driver_version: str = ""
    driver_changes: bool = False  # in this run


class NewNodes(NamedTuple):
    """Those that Bright does not know yet, and what the controller needs to give them addresses."""

    names: list[str]
    network: dict[str, str]  # as cmsh lists it
    used_addresses: list[str]


def check(settings: BrightSettings) -> None:
    for name in (*_NAMES, *_OPTIONAL_WORDS):
        if name in _NAMES or getattr(settings, name):
            word(getattr(settings, name), f"bright_{name}")
    for name in (*settings.kubernetes_users, *settings.kubernetes_users.values()):
        word(name, "bright_kubernetes_users")
    for module in settings.kernel_modules:
        word(module, "bright_kernel_modules")
    phrase(settings.kernel_parameters, "bright_kernel_parameters")
    known = node_names(settings)
    for variable, by_node in (("bright_macs", settings.macs), ("bright_bmcs", settings.bmcs)):
        if strangers := [node for node in by_node if node not in known]:
            raise GpufleetError(f"{variable} has {strangers[0]}, which is not in bright_nodes. Correct one of them.")
    for node, mac in settings.macs.items():
        if not re.fullmatch(r"[0-9a-f]{2}(:[0-9a-f]{2}){5}", str(mac), re.I):
            raise GpufleetError(f"bright_macs has {mac!r} for {node}. Write it in quotes, as six pairs with colons.")
    if settings.slurm_gpus < 1:
        raise GpufleetError("bright_slurm_gpus must be at least 1.")


def node_names(settings: BrightSettings) -> list[str]:
    with about("bright_nodes"):
        text = ",".join(settings.nodes)
        if re.search(r"\s", text.replace(", ", ",")):
            word(text, "bright_nodes")
        return [word(name, "bright_nodes") for name in dict.fromkeys(hostlist.expand(text))]
