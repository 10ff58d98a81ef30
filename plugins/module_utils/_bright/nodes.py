"""Puts nodes into the category."""

from __future__ import annotations

from collections.abc import Mapping

from .._base.errors import GpufleetError
from .._base.run import Run
from .._editors import hostlist
from . import cluster, moves, request_rules, state
from .change import Change, converge
from .cmsh import Cmsh
from .cmsh_text import word
from .request_rules import NewNodes
from .settings import BrightSettings

_NETWORK = ("baseaddress", "netmaskbits", "dynamicrangestart", "dynamicrangeend", "gateway")


def new_nodes(cmsh: Cmsh, settings: BrightSettings) -> NewNodes | None:
    known, names = cluster.nodes(cmsh), request_rules.node_names(settings)
    if others := [name for name in names if name in known and not known[name]["category"]]:
        raise GpufleetError(f"{others[0]} is a {known[others[0]]['type']}, and no compute node. Check bright_nodes.")
    if not (new := [name for name in names if name not in known]):
        return None
    networks = cmsh.list(["network"], "name", *_NETWORK)
    if settings.network not in networks:
        raise GpufleetError(f"Bright has no network {settings.network}. Set bright_network to one of {[*networks]}.")
    return NewNodes(new, networks[settings.network], [row["ip"] for row in known.values()])


def assign(
    run: Run, cmsh: Cmsh, settings: BrightSettings, addresses: Mapping[str, str], *, drained_by_site: bool
) -> list[str]:
    """Put the nodes that are not held into the category, and list those that were not in it."""
    category = settings.category
    held = moves.held(run, cmsh, settings, drained_by_site=drained_by_site)
    names = [name for name in request_rules.node_names(settings) if name not in held]
    changed = []

    def plan() -> Change | None:
        known = cluster.nodes(cmsh)
        moving = [name for name in names if name in known and known[name]["category"] != category]
        new = [name for name in names if name not in known]
        used = {row["ip"] for row in known.values()}
        if any(name not in addresses or addresses[name] in used for name in new):
            raise GpufleetError("Bright's nodes changed during the run, so none was assigned. Run again.")
        lines = [f"foreach -n {','.join(moving)} (set category {category})"] if moving else []
        for name in new:
            lines += [f"add physicalnode {name} {word(addresses[name], 'An address')}", f"set category {category}"]
            if settings.network != "internalnet":
                lines.append(f"set network {settings.network}")
            if name in settings.macs:
                lines.append(f"set mac {settings.macs[name]}")
            lines.append("..")
        changed.extend(moving + new)
        state.note_new_image(run, moving)
        description = f"put {hostlist.fold(moving + new)} into {category}, to be reimaged at their next boot"
        return Change(description, ["device", *lines]) if lines else None

    _say_own_images(run, cmsh, settings)
    converge(run, cmsh, plan)
    return changed


def _say_own_images(run: Run, cmsh: Cmsh, settings: BrightSettings) -> None:
    """Name the nodes that have an image of their own, which outranks their category's."""
    known, images = cluster.nodes(cmsh), cluster.images_by_category(cmsh)
    rows = {name: known[name] for name in request_rules.node_names(settings) if name in known}
    own = [
        name for name, row in rows.items() if cluster.image_of(row) not in ("", settings.image, images[row["category"]])
    ]
    if own:
        run.pending.append(
            f"giving {settings.image} to {hostlist.fold(own)}, which have their own image. Run `clear softwareimage` "
            "on those nodes in cmsh."
        )
