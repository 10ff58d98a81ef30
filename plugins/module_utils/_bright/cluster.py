"""Reads who belongs where: nodes, the category that ours is cloned from, overlays, and jobs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .._base import commands
from .._editors import hostlist
from . import cmsh_text, request_rules
from .cmsh import Cmsh
from .settings import BrightSettings

_STOCK_CATEGORY = "default"
_SQUEUES = ("squeue", "/cm/shared/apps/slurm/current/bin/squeue", "/cm/local/apps/slurm/current/bin/squeue")


class Overlay(NamedTuple):
    name: str
    priority: int
    categories: Sequence[str]
    nodes: Sequence[str]
    roles: Sequence[str]


def nodes(cmsh: Cmsh) -> dict[str, dict[str, str]]:
    return cmsh.list(["device"], "hostname", "type", "category", "ip", "mac", "softwareimage", "status")


def image_of(node: Mapping[str, str]) -> str:
    """Name the node's image, without the note of where it is inherited from."""
    return node["softwareimage"].partition(" ")[0]


def images_by_category(cmsh: Cmsh) -> dict[str, str]:
    return {name: row["softwareimage"] for name, row in cmsh.list(["category"], "name", "softwareimage").items()}


def members(cmsh: Cmsh, category: str) -> list[str]:
    return [name for name, row in nodes(cmsh).items() if row["category"] == category]


def base_category(cmsh: Cmsh, settings: BrightSettings) -> str:
    """Choose the category to clone. Where the nodes share one, a clone of that keeps all that it carries."""
    known = nodes(cmsh)
    theirs = {known[name]["category"] for name in request_rules.node_names(settings) if name in known} - {""}
    is_open = settings.base_category == _STOCK_CATEGORY and len(theirs) == 1
    return theirs.pop() if is_open else settings.base_category


def acting_category(cmsh: Cmsh, settings: BrightSettings) -> str:
    """Name our category, or until that exists, the one that it will be a clone of."""
    return settings.category if settings.category in cmsh.list(["category"], "name") else base_category(cmsh, settings)


def overlays(cmsh: Cmsh) -> list[Overlay]:
    """List the overlays, the highest priority first."""
    found = []
    for name, row in cmsh.list(["configurationoverlay"], "name", "priority").items():
        place = ["configurationoverlay", f"use {cmsh_text.word(name, 'The name of an overlay')}"]
        categories = cmsh_text.items(cmsh.get(place, "categories"))
        singly = cmsh_text.node_names(cmsh.get(place, "nodes"))
        roles = [role.lower() for role in cmsh.list([*place, "roles"], "name")]
        found.append(Overlay(name, int(row["priority"]), categories, singly, roles))
    return sorted(found, key=lambda overlay: -overlay.priority)


def slurm_config(cmsh: Cmsh, instance: str) -> str:
    if cmsh.is_before_9:
        return "/etc/slurm/slurm.conf"
    folder = "etc" if cmsh.version >= (11,) else "var/etc"
    return f"/cm/shared/apps/slurm/{folder}/{instance}/slurm.conf"


def squeue(cmsh: Cmsh, instance: str, field: str) -> list[str] | None:
    """List that field of each job. Give None where Slurm does not answer."""
    program = next(filter(None, map(commands.which, _SQUEUES)), "squeue")
    argv = [program, "--noheader", "--all", f"--format={field}"]
    result = commands.run(argv, env={"SLURM_CONF": slurm_config(cmsh, instance)})
    return result.stdout.split() if result.ok else None


def busy_nodes(cmsh: Cmsh, settings: BrightSettings) -> set[str] | None:
    """Find the nodes with jobs under any instance of Slurm. Give None where one of them does not answer."""
    instances = [settings.slurm_instance] if cmsh.is_before_9 else _slurm_instances(cmsh)
    busy: set[str] = set()
    for instance in instances:
        if (lists := squeue(cmsh, instance, "%N")) is None:
            return None
        busy.update(name for text in lists for name in hostlist.expand(text))
    return busy


def _slurm_instances(cmsh: Cmsh) -> list[str]:
    return [name for name, row in cmsh.list(["wlm"], "name", "type").items() if "slurm" in row["type"].lower()]
