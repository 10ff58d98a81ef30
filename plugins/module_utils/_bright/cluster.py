"""Reading who belongs where: nodes, the category that ours is cloned from, overlays, and jobs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .._base import commands
from .._editors import hostlist
from . import cmsh_text
from . import request_rules as rules
from .cmsh import Cmsh
from .request_rules import Settings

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
    """Without the note of where it is inherited from."""
    return node["softwareimage"].partition(" ")[0]


def members(cmsh: Cmsh, category: str) -> list[str]:
    return [name for name, row in nodes(cmsh).items() if row["category"] == category]


def base_category(cmsh: Cmsh, settings: Settings) -> str:
    """Where the nodes share a category, a clone of that one keeps all that it carries."""
    known = nodes(cmsh)
    theirs = {known[name]["category"] for name in rules.nodes(settings) if name in known} - {""}
    is_open = settings["base_category"] == rules.STOCK_CATEGORY and len(theirs) == 1
    return theirs.pop() if is_open else str(settings["base_category"])


def acting_category(cmsh: Cmsh, settings: Settings) -> str:
    """Ours, or until that exists, the one that it will be a clone of."""
    name: str = settings["category"]
    return name if name in cmsh.list(["category"], "name") else base_category(cmsh, settings)


def overlays(cmsh: Cmsh) -> list[Overlay]:
    """The highest priority first."""
    found = []
    for name, row in cmsh.list(["configurationoverlay"], "name", "priority").items():
        place = ["configurationoverlay", f"use {cmsh_text.word(name, 'The name of an overlay')}"]
        categories, singly = cmsh_text.items(cmsh.get(place, "categories")), rules.expanded(cmsh.get(place, "nodes"))
        roles = [role.lower() for role in cmsh.list([*place, "roles"], "name")]
        found.append(Overlay(name, int(row["priority"]), categories, singly, roles))
    return sorted(found, key=lambda overlay: -overlay.priority)


def slurm_config(cmsh: Cmsh, settings: Settings) -> str:
    if cmsh.version < (9,):
        return "/etc/slurm/slurm.conf"
    folder = "etc" if cmsh.version >= (11,) else "var/etc"
    return f"/cm/shared/apps/slurm/{folder}/{settings['slurm_instance']}/slurm.conf"


def squeue(cmsh: Cmsh, settings: Settings, field: str) -> list[str] | None:
    """That field of each job. None where Slurm does not answer."""
    program = next(filter(None, map(commands.which, _SQUEUES)), "squeue")
    argv = [program, "--noheader", "--all", f"--format={field}"]
    result = commands.run(argv, env={"SLURM_CONF": slurm_config(cmsh, settings)})
    return result.stdout.split() if result.ok else None


def busy_nodes(cmsh: Cmsh, settings: Settings) -> set[str] | None:
    """Under any instance of Slurm. None where one of them does not answer."""
    instances = [settings["slurm_instance"]] if cmsh.version < (9,) else _slurm_instances(cmsh)
    busy: set[str] = set()
    for instance in instances:
        if (lists := squeue(cmsh, {**settings, "slurm_instance": instance}, "%N")) is None:
            return None
        busy.update(name for text in lists for name in hostlist.expand(text))
    return busy


def _slurm_instances(cmsh: Cmsh) -> list[str]:
    return [name for name, row in cmsh.list(["wlm"], "name", "type").items() if "slurm" in row["type"].lower()]
