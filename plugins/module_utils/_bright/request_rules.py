"""The bright role's variables, and the lists that it adds to."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from .._base.errors import GpufleetError, about
from .._editors import hostlist
from .cmsh_text import items, phrase, word

Settings = Mapping[str, Any]
_NAMES = ("image", "category", "base_category", "network", "slurm_instance", "slurm_queue", "slurm_overlay")
STOCK_CATEGORY, STOCK_QUEUE = "default", "defq"
EXCLUDE_LISTS = tuple(f"excludelist{use}" for use in ("update", "syncinstall", "fullinstall", "grab", "grabnew"))
_STORES = ("/var/lib/docker", "/var/lib/dockershim", "/var/lib/containerd", "/etc/docker/key.json")
EXCLUDED = {
    "excludelistupdate": (*_STORES, "/etc/systemd/system/multi-user.target.wants/docker.service"),
    "excludelistsyncinstall": _STORES,
}


def check(settings: Settings) -> None:
    for name in (*_NAMES, "image_root", "thin_pool_disk", "slurm_oversubscribe"):
        if settings[name] or name in _NAMES:
            word(settings[name], f"bright_{name}")
    for user, role in settings["kubernetes_users"].items():
        word(user, "bright_kubernetes_users")
        word(role, "bright_kubernetes_users")
    for module in settings["kernel_modules"]:
        word(module, "bright_kernel_modules")
    phrase(settings["kernel_parameters"], "bright_kernel_parameters")
    known = nodes(settings)
    for name in ("macs", "bmcs"):
        if strangers := [node for node in settings[name] if node not in known]:
            raise GpufleetError(f"bright_{name} has {strangers[0]}, which is not in bright_nodes. Correct one of them.")
    for node, mac in settings["macs"].items():
        if not re.fullmatch(r"[0-9a-f]{2}(:[0-9a-f]{2}){5}", str(mac), re.I):
            raise GpufleetError(f"bright_macs has {mac!r} for {node}. Write it in quotes, as six pairs with colons.")
    if settings["slurm_gpus"] < 1:
        raise GpufleetError("bright_slurm_gpus must be at least 1.")


def nodes(settings: Settings) -> list[str]:
    with about("bright_nodes"):
        text = ",".join(settings["nodes"])
        if re.search(r"\s", text.replace(", ", ",")):
            word(text, "bright_nodes")
        return [word(name, "bright_nodes") for name in dict.fromkeys(hostlist.expand(text))]


def expanded(text: str) -> list[str]:
    """A list of nodes as cmsh prints it, where node001..node008 is a range."""
    names: list[str] = []
    for item in items(text):
        span = re.fullmatch(r"(.*?)(\d+)\.\.\1(\d+)", item)
        names += hostlist.expand(f"{span[1]}[{span[2]}-{span[3]}]") if span else [item]
    return names


def with_excluded(text: str, paths: tuple[str, ...]) -> str:
    present = {path.rstrip("/*") for path in re.findall(r"^\s*(?:no-new-files:\s*)?-\s+(\S+)", text, re.M)}
    return "\n".join(filter(None, [text, *(f"- {path}" for path in paths if path not in present)]))
