"""The category: its image, its exclude lists and its disk layout, in one commit."""

from __future__ import annotations

import os
from functools import partial

from .._base import files
from .._base.errors import GpufleetError, about
from .._base.run import Run
from .._editors import hostlist
from . import cluster, disk_setup_rules
from . import request_rules as rules
from .change import Change, converge, load_state, note, note_new_image
from .cmsh import Cmsh
from .request_rules import Settings


def ensure(run: Run, cmsh: Cmsh, settings: Settings) -> None:
    name, known = settings["category"], cmsh.list(["category"], "name", "softwareimage")
    base = load_state()["cloned_from"].get(name) if name in known else cluster.base_category(cmsh, settings)
    if name not in known and not run.check_mode:
        note(cloned_from={**load_state()["cloned_from"], name: base})
    if name in known and known[name]["softwareimage"] != settings["image"]:
        note_new_image(run, cluster.members(cmsh, name))
    converge(run, cmsh, partial(plan, run, cmsh, settings))
    if base and not cluster.members(cmsh, name):  # so the roles come to no node yet
        converge(run, cmsh, partial(_join_overlays, cmsh, base, name))


def _join_overlays(cmsh: Cmsh, base: str, name: str) -> Change | None:
    """A clone is in none of its original's."""
    lacking = [one.name for one in cluster.overlays(cmsh) if base in one.categories and name not in one.categories]
    lines = [line for overlay in lacking for line in (f"use {overlay}", f"append categories {name}", "..")]
    return Change(f"put {name} into the overlays of {base}", ["configurationoverlay", *lines]) if lines else None


def plan(run: Run, cmsh: Cmsh, settings: Settings) -> Change | None:
    name, base = settings["category"], cluster.base_category(cmsh, settings)
    known = cmsh.list(["category"], "name", "softwareimage")
    if (source := name if name in known else base) not in known:
        raise GpufleetError(f"Bright has no category {base} to clone. Set bright_base_category to one of {[*known]}.")
    place, texts = ["category", f"use {source}"], {}
    for key, paths in rules.EXCLUDED.items():
        if (wanted := rules.with_excluded(present := cmsh.get(place, key), paths)) != present:
            texts[key] = (present, wanted)
    if settings["kubernetes"] or settings["disk_setup_file"] or settings["thin_pool_disk"]:
        texts |= _disks(run, cmsh.get(place, "disksetup"), source, settings)
    lines = [f"set softwareimage {settings['image']}"] * (known[source]["softwareimage"] != settings["image"])
    if name not in known:
        return Change(f"create the category {name}", ["category", f"clone {base} {name}", *lines], texts)
    if lines or "disksetup" in texts:
        _require_all_named(cmsh, settings)
    return Change(f"change the category {name}", [*place, *lines], texts) if lines or texts else None


def _disks(run: Run, present: str, category: str, settings: Settings) -> dict[str, tuple[str, str]]:
    path = settings["disk_setup_file"]
    if path and not os.path.isfile(path):
        raise GpufleetError(f"{path}: no such file on the head node. Check bright_disk_setup_file.")
    if not (text := files.read_text(path) if path else present):
        raise GpufleetError(f"The category {category} has no disk setup of its own. Set bright_disk_setup_file.")
    with about(path or f"The disk setup of the category {category}"):
        if settings["kubernetes"] or settings["thin_pool_disk"]:
            text = disk_setup_rules.for_kubernetes(text, settings["thin_pool_disk"])
        disk_setup_rules.check(disk_setup_rules.parse(text))
        if disk_setup_rules.is_same(present, text):
            return {}
    if settings["repartition"]:
        return {"disksetup": (present, text.strip())}
    pending = "the new disk layout, which erases the nodes' disks at their next boot. Set bright_repartition to true."
    run.pending += [pending] * (pending not in run.pending)
    return {}


def _unnamed(cmsh: Cmsh, settings: Settings, categories: list[str]) -> list[str]:
    named = set(rules.nodes(settings))
    return [name for name, row in cluster.nodes(cmsh).items() if row["category"] in categories and name not in named]


def warn_of_other_users(run: Run, cmsh: Cmsh, settings: Settings) -> None:
    known = cmsh.list(["category"], "name", "softwareimage")
    if others := _unnamed(cmsh, settings, [n for n, row in known.items() if row["softwareimage"] == settings["image"]]):
        run.warnings.append(f"{hostlist.fold(others)} boot {settings['image']} too, and so get whatever changes in it.")


def _require_all_named(cmsh: Cmsh, settings: Settings) -> None:
    if others := _unnamed(cmsh, settings, [settings["category"]]):
        raise GpufleetError(
            f"{hostlist.fold(others)} are in the category {settings['category']}, and would get a new image or disk "
            "layout at their next boot. Add them to bright_nodes, or choose another bright_category."
        )
