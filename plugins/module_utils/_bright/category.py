"""The category: its image, its exclude lists and its disk layout, in one commit."""

from __future__ import annotations

import os
from functools import partial

from .._base import files
from .._base.errors import GpufleetError, about
from .._base.run import Run
from .._editors import hostlist
from . import cluster, cmsh_text, disk_setup_rules, request_rules, state
from .change import Change, converge, say_pending
from .cmsh import Cmsh
from .settings import BrightSettings

_STORES = ("/var/lib/docker", "/var/lib/dockershim", "/var/lib/containerd", "/etc/docker/key.json")
EXCLUDED = {
    "excludelistupdate": (*_STORES, "/etc/systemd/system/multi-user.target.wants/docker.service"),
    "excludelistsyncinstall": _STORES,
}


def ensure(run: Run, cmsh: Cmsh, settings: BrightSettings) -> None:
    name, images = settings.category, cluster.images_by_category(cmsh)
    cloned_from = state.load().cloned_from
    if name not in images:
        cloned_from[name] = cluster.base_category(cmsh, settings)
        state.update(run, cloned_from=cloned_from)
    elif images[name] != settings.image:
        state.note_new_image(run, cluster.members(cmsh, name))
    converge(run, cmsh, partial(plan, run, cmsh, settings))
    if name in cloned_from and not cluster.members(cmsh, name):  # so the roles come to no node yet
        converge(run, cmsh, partial(_join_overlays, cmsh, cloned_from[name], name))


def _join_overlays(cmsh: Cmsh, base: str, name: str) -> Change | None:
    """Plan to put a clone into its original's overlays, which cloning does not do."""
    lacking = [one.name for one in cluster.overlays(cmsh) if base in one.categories and name not in one.categories]
    lines = [line for overlay in lacking for line in (f"use {overlay}", f"append categories {name}", "..")]
    return Change(f"put {name} into the overlays of {base}", ["configurationoverlay", *lines]) if lines else None


def plan(run: Run, cmsh: Cmsh, settings: BrightSettings) -> Change | None:
    name, base = settings.category, cluster.base_category(cmsh, settings)
    known = cluster.images_by_category(cmsh)
    source = name if name in known else base
    if source not in known:
        raise GpufleetError(f"Bright has no category {base} to clone. Set bright_base_category to one of {[*known]}.")
    place = ["category", f"use {source}"]
    texts = {}
    for key, paths in EXCLUDED.items():
        present = cmsh.get(place, key)
        if (wanted := cmsh_text.with_excluded(present, paths)) != present:
            texts[key] = (present, wanted)
    if settings.kubernetes or settings.disk_setup_file or settings.thin_pool_disk:
        texts |= _disks(run, cmsh.get(place, "disksetup"), source, settings)
    lines = [] if known[source] == settings.image else [f"set softwareimage {settings.image}"]
    if name not in known:
        return Change(f"create the category {name}", ["category", f"clone {base} {name}", *lines], texts)
    if (lines or "disksetup" in texts) and (others := _unnamed(cmsh, settings, [name])):
        raise GpufleetError(
            f"{others} are in the category {name}, and would get a new image or disk layout at their next boot. Add "
            "those nodes to bright_nodes, or choose another bright_category."
        )
    return Change(f"change the category {name}", [*place, *lines], texts) if lines or texts else None


def _disks(run: Run, present: str, category: str, settings: BrightSettings) -> dict[str, tuple[str, str]]:
    path = settings.disk_setup_file
    if path and not os.path.isfile(path):
        raise GpufleetError(f"{path}: no such file on the head node. Check bright_disk_setup_file.")
    text = files.read_text(path) if path else present
    if not text:
        raise GpufleetError(f"The category {category} has no disk setup of its own. Set bright_disk_setup_file.")
    with about(path or f"The disk setup of the category {category}"):
        if settings.kubernetes or settings.thin_pool_disk:
            text = disk_setup_rules.for_kubernetes(text, settings.thin_pool_disk)
        disk_setup_rules.check(disk_setup_rules.parse(text))
        if disk_setup_rules.is_same(present, text):
            return {}
    if settings.repartition:
        return {"disksetup": (present, text.strip())}
    say_pending(
        run,
        "setting the new disk layout, which erases the nodes' disks at their next boot. Set bright_repartition to "
        "true.",
    )
    return {}


def _unnamed(cmsh: Cmsh, settings: BrightSettings, categories: list[str]) -> str:
    """Fold into a host list the members of those categories that bright_nodes leaves out."""
    named = set(request_rules.node_names(settings))
    members = [name for name, row in cluster.nodes(cmsh).items() if row["category"] in categories]
    return hostlist.fold([name for name in members if name not in named])


def warn_of_other_users(run: Run, cmsh: Cmsh, settings: BrightSettings) -> None:
    users = [name for name, image in cluster.images_by_category(cmsh).items() if image == settings.image]
    if others := _unnamed(cmsh, settings, users):
        run.warnings.append(f"{others} boot {settings.image} too, and so get whatever changes in it.")
