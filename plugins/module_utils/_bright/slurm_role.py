"""The role that makes the nodes Slurm's clients. What the site has set in it stands."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .._base.errors import GpufleetError
from .._base.run import Run
from . import cluster, cmsh_text, comparison, request_rules, state
from .change import Change, say_pending
from .cmsh import Cmsh
from .settings import BrightSettings

NAME = "slurmclient"
_OVERLAY = "configurationoverlay"
_CATEGORYS_PRIORITY, _MAX_OVERLAY_PRIORITY = 250, 749
_NO_DETECTION = ("", "none", "off")
_STOCK_QUEUE = "defq"
_DESCRIPTION = "give Slurm the GPUs"


class Role(NamedTuple):
    """One of Bright's roles, as a category or an overlay has it."""

    mode: str
    owner: str
    name: str = NAME

    @property
    def place(self) -> list[str]:
        return [self.mode, f"use {self.owner}", "roles", f"use {self.name}"]


def of_category(cmsh: Cmsh, category: str) -> list[str]:
    """List a category's own roles, and not those of its overlays."""
    return [name.lower() for name in cmsh.list(["category", f"use {category}", "roles"], "name") if name[0] != "["]


def of_node(overlays: Sequence[cluster.Overlay], node: str, category: str, own: Sequence[str]) -> dict[str, Role]:
    """Find each role of a node in that category, where it has the highest priority. `own` are the category's."""
    givers = [(_CATEGORYS_PRIORITY, "category", category, own)]
    serving = (one for one in overlays if category in one.categories or node in one.nodes)
    givers += [(one.priority, _OVERLAY, one.name, one.roles) for one in serving]
    return {name: Role(mode, owner, name) for _unused, mode, owner, names in sorted(givers) for name in names}


def is_kept(cmsh: Cmsh, old: Role, new: Role, *, is_clone: bool) -> bool:
    """Say whether the new role has all of the old. Slurm's may have more queues, and GPUs where the old has none."""
    ignored = []
    if old.name == NAME:
        if not {*_queues(cmsh, old)} <= {*_queues(cmsh, new)}:
            return False
        detects = cmsh.show(old.place).get("gpuautodetect", "").lower() not in _NO_DETECTION
        ignored = ["queues"] if detects else ["queues", "gpuautodetect"]
    return not comparison.lost(cmsh, old.place, new.place, ignored, is_clone=is_clone)


def joins_queue(cmsh: Cmsh, settings: BrightSettings) -> bool:
    """Say whether the nodes join the queue. Those that the site has put in another leave the stock one alone."""
    roles = {own[NAME] for own in _roles_of_nodes(cmsh, settings, cluster.overlays(cmsh)) if NAME in own}
    return not roles or any(_joins(_queues(cmsh, role), settings.slurm_queue) for role in roles)


def plan(run: Run, cmsh: Cmsh, settings: BrightSettings) -> Change | None:
    if cmsh.is_before_9:
        return _on_category(run, cmsh, settings)
    overlays = cluster.overlays(cmsh)
    by_name = {one.name: one for one in overlays}
    own = Role(_OVERLAY, f"{settings.slurm_overlay}-{settings.category}")
    if own.owner in by_name:
        return _on_own_overlay(run, cmsh, settings, by_name[own.owner])
    of_nodes = _roles_of_nodes(cmsh, settings, overlays)
    used = {roles[NAME] for roles in of_nodes if NAME in roles}
    if len(used) > 1:
        givers = " and ".join(sorted(role.owner for role in used))
        say_pending(
            run,
            f"setting Slurm's GPUs, since the nodes get their settings from {givers}. Run once for each of those sets "
            "of nodes, with a bright_category of its own.",
        )
        return None
    role = used.pop() if used else _stock_role(overlays, settings)
    if role.mode == "category":
        return _on_category(run, cmsh, settings)
    edits = _edits(run, cmsh, settings, role, own)
    if not edits and all(NAME in roles for roles in of_nodes):
        return None
    # That overlay serves other nodes too, so a copy of it outranks it for ours.
    priority = min(max(one.priority for one in overlays if NAME in one.roles) + 10, _MAX_OVERLAY_PRIORITY)
    lines = [_OVERLAY, f"clone {role.owner} {own.owner}", f"set categories {settings.category}", "clear nodes"]
    lines += ["set allheadnodes no", f"set priority {priority}", "roles"]
    # The copy would outrank the site's choice for its other roles too.
    others = {name for roles in of_nodes for name in roles if name != NAME and name in by_name[role.owner].roles}
    return Change(_DESCRIPTION, [*lines, *(f"unassign {name}" for name in sorted(others)), f"use {NAME}", *edits])


def _roles_of_nodes(cmsh: Cmsh, settings: BrightSettings, overlays: Sequence[cluster.Overlay]) -> list[dict[str, Role]]:
    """List the roles that each node has, or will have, in the category."""
    category = cluster.acting_category(cmsh, settings)
    own = of_category(cmsh, category)
    names = [*request_rules.node_names(settings), *cluster.members(cmsh, settings.category)] or [""]
    return [of_node(overlays, name, category, own) for name in names]


def _stock_role(overlays: Sequence[cluster.Overlay], settings: BrightSettings) -> Role:
    stock, known = settings.slurm_overlay, [one.name for one in overlays if NAME in one.roles]
    if stock not in known:
        raise GpufleetError(f"Bright has no overlay {stock}. Set bright_slurm_overlay to one of {known}.")
    return Role(_OVERLAY, stock)


def _on_own_overlay(run: Run, cmsh: Cmsh, settings: BrightSettings, overlay: cluster.Overlay) -> Change | None:
    if overlay.nodes or {*overlay.categories} - {settings.category}:
        say_pending(
            run,
            f"setting Slurm's GPUs, since the overlay {overlay.name} serves other nodes too. Set the GPUs in that "
            "overlay with cmsh.",
        )
        return None
    own = Role(_OVERLAY, overlay.name)
    cover = [] if overlay.categories else [f"append categories {settings.category}"]
    edits = _edits(run, cmsh, settings, own, own)
    lines = [_OVERLAY, f"use {overlay.name}", *cover, "roles", f"use {NAME}", *edits]
    return Change(_DESCRIPTION, lines) if edits or cover else None


def _on_category(run: Run, cmsh: Cmsh, settings: BrightSettings) -> Change | None:
    own, source = Role("category", settings.category), Role("category", cluster.acting_category(cmsh, settings))
    if NAME not in of_category(cmsh, source.owner):
        _note_own_gpus(run, own)
        lines = ["category", f"use {own.owner}", "roles", f"assign {NAME}", f"set queues {settings.slurm_queue}"]
        return Change(_DESCRIPTION, lines + _resource_lines({}, settings))
    edits = _edits(run, cmsh, settings, source, own)
    return Change(_DESCRIPTION, own.place + edits) if edits else None


def _edits(run: Run, cmsh: Cmsh, settings: BrightSettings, role: Role, own: Role) -> list[str]:
    """Give the lines for within `own`, which is `role` or is to be a copy of it."""
    present, queue = _queues(cmsh, role), settings.slurm_queue
    lines = [f"append queues {queue}"] if queue not in present and _joins(present, queue) else []
    if _has_sites_gpus(cmsh, role, settings):
        if settings.slurm_autodetect not in ("none", _detection(cmsh, role, settings)):
            say_pending(
                run,
                "applying bright_slurm_autodetect, since the site has set the GPUs another way. Change the role "
                "slurmclient in cmsh, or leave that variable unset.",
            )
        return lines
    gpus = _detection_lines(cmsh, role, settings) + _resource_lines(_gpu_resources(cmsh, role), settings)
    if not gpus:
        return lines
    members, busy = cluster.members(cmsh, settings.category), cluster.busy_nodes(cmsh, settings)
    if members and (busy is None or busy.intersection(members)):
        say_pending(
            run,
            f"setting Slurm's GPUs, which must not change under jobs. Run again once the category {settings.category} "
            "is idle.",
        )
        return lines
    _note_own_gpus(run, own)
    return lines + gpus


def _queues(cmsh: Cmsh, role: Role) -> list[str]:
    return cmsh_text.items(cmsh.get(role.place, "queues"))


def _joins(present: Sequence[str], queue: str) -> bool:
    return queue != _STOCK_QUEUE or queue in present or not present


def _gpu_resources(cmsh: Cmsh, role: Role) -> dict[str, dict[str, str]]:
    rows = cmsh.list([*role.place, "genericresources"], "alias", "name", "type", "count", "file")
    return {alias: row for alias, row in rows.items() if row["name"] == "gpu"}


def _detection(cmsh: Cmsh, role: Role, settings: BrightSettings) -> str:
    """Name how the role, or else the whole instance, detects GPUs. Empty is not at all."""
    if cmsh.is_before_9:
        return ""
    method = cmsh.get(role.place, "gpuautodetect").lower()
    if method in ("", "none"):
        method = cmsh.show(["wlm", f"use {settings.slurm_instance}"]).get("gpuautodetect", "").lower()
    return "" if method in _NO_DETECTION else method


def _has_sites_gpus(cmsh: Cmsh, role: Role, settings: BrightSettings) -> bool:
    """Say whether the site has set the GPUs. Ours become the site's once it adds detection, or changes one."""
    resources, detection = _gpu_resources(cmsh, role), _detection(cmsh, role, settings)
    noted = state.load()
    has_our_name = role.owner in (settings.category, f"{settings.slurm_overlay}-{settings.category}")
    if not (f"{role.mode} {role.owner}" in noted.own_gpus or (noted.predates_own_gpus and has_our_name)):
        return bool(resources or detection)
    is_edited = not all(_is_as_ours(alias, row) for alias, row in resources.items())
    return is_edited or bool(detection and settings.slurm_autodetect == "none")


def _note_own_gpus(run: Run, role: Role) -> None:
    state.update(run, own_gpus=sorted({*state.load().own_gpus, f"{role.mode} {role.owner}"}))


def _is_as_ours(alias: str, row: Mapping[str, str]) -> bool:
    number = re.fullmatch(r"gpu(\d*)", alias)
    return bool(number and not row["type"] and row["file"] == (f"/dev/nvidia{number[1]}" if number[1] else ""))


def _detection_lines(cmsh: Cmsh, role: Role, settings: BrightSettings) -> list[str]:
    wanted = "off" if settings.slurm_autodetect == "none" else settings.slurm_autodetect
    is_right = cmsh.is_before_9 or cmsh.get(role.place, "gpuautodetect").lower() == wanted
    return [] if is_right else [f"set gpuautodetect {wanted}"]


def _resource_lines(present: Mapping[str, Mapping[str, str]], settings: BrightSettings) -> list[str]:
    count, method = settings.slurm_gpus, settings.slurm_autodetect
    if method == "none":
        wanted = {f"gpu{n}": {"name": "gpu", "file": f"/dev/nvidia{n}"} for n in range(count)}
    else:
        wanted = {"gpu": {"name": "gpu", "count": str(count)}} if method == "nvml" else {}
    edits = [f"remove {alias}" for alias in present if alias not in wanted and method != "none"]
    for alias, values in wanted.items():
        row = present.get(alias, {})
        if differing := [f"set {key} {value}" for key, value in values.items() if row.get(key) != value]:
            edits += [f"use {alias}" if row else f"add {alias}", *differing]
            edits += ["set addtogresconfig no", ".."] if method == "nvml" else [".."]
    return ["genericresources", *edits] if edits else []
