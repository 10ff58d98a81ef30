"""Putting nodes into the category."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._base.errors import GpufleetError
from .._base.run import Run
from .._editors import hostlist
from . import cluster, moves
from . import request_rules as rules
from .change import Change, converge, note_new_image
from .cmsh import Cmsh
from .cmsh_text import word
from .request_rules import Settings

_NETWORK = ("baseaddress", "netmaskbits", "dynamicrangestart", "dynamicrangeend", "gateway")


def survey(cmsh: Cmsh, settings: Settings) -> dict[str, Any]:
    """What the controller needs to give new nodes their addresses."""
    known, names = cluster.nodes(cmsh), rules.nodes(settings)
    if others := [name for name in names if name in known and not known[name]["category"]]:
        raise GpufleetError(f"{others[0]} is a {known[others[0]]['type']}, and no compute node. Check bright_nodes.")
    if not (new := [name for name in names if name not in known]):
        return {"new": []}
    if settings["network"] not in (networks := cmsh.list(["network"], "name", *_NETWORK)):
        raise GpufleetError(f"Bright has no network {settings['network']}. Set bright_network to one of {[*networks]}.")
    return {"new": new, "network": networks[settings["network"]], "used": [row["ip"] for row in known.values()]}


def assign(run: Run, cmsh: Cmsh, settings: Settings, addresses: Mapping[str, str]) -> list[str]:
    """Gives those that were not in the category."""
    category, names, changed = settings["category"], rules.nodes(settings), []
    held = moves.held(run, cmsh, settings)
    names = [name for name in names if name not in held]

    def plan() -> Change | None:
        known = cluster.nodes(cmsh)
        moving = [name for name in names if name in known and known[name]["category"] != category]
        new, used = [name for name in names if name not in known], {row["ip"] for row in known.values()}
        if any(addresses.get(name) in (None, *used) for name in new):
            raise GpufleetError("Bright's nodes changed during the run, so none was assigned. Run again.")
        lines = [f"foreach -n {','.join(moving)} (set category {category})"] * bool(moving)
        for name in new:
            lines += [f"add physicalnode {name} {word(addresses[name], 'An address')}", f"set category {category}"]
            lines += [f"set network {settings['network']}"] * (settings["network"] != "internalnet")
            lines += [f"set mac {settings['macs'].get(name)}"] * (name in settings["macs"]) + [".."]
        changed.extend(moving + new)
        note_new_image(run, moving)
        description = f"put {hostlist.fold(moving + new)} into {category}, to be reimaged at their next boot"
        return Change(description, ["device", *lines]) if lines else None

    _say_own_images(run, cmsh, settings)
    converge(run, cmsh, plan)
    return changed


def _say_own_images(run: Run, cmsh: Cmsh, settings: Settings) -> None:
    """A node's own image outranks its category's."""
    known, categories = cluster.nodes(cmsh), cmsh.list(["category"], "name", "softwareimage")
    own = [
        name
        for name in rules.nodes(settings)
        if name in known
        and cluster.image_of(known[name])
        not in ("", settings["image"], categories[known[name]["category"]]["softwareimage"])
    ]
    if own:
        run.pending.append(f"the image for {hostlist.fold(own)}, which have their own. In cmsh: clear softwareimage.")
