"""The role that makes the nodes Slurm's clients. What the site has set in it stands."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from .._base.errors import GpufleetError
from .._base.run import Run
from . import cluster, cmsh_text, comparison
from . import request_rules as rules
from .change import Change, load_state, note
from .cmsh import Cmsh
from .request_rules import Settings

NAME = "slurmclient"
Place = tuple[str, ...]  # the lines that lead into a role
_CATEGORYS_PRIORITY, _MAX_OVERLAY_PRIORITY = 250, 749
_NO_DETECTION = ("", "none", "off")
_DESCRIPTION = "give Slurm the GPUs"


def of_category(cmsh: Cmsh, category: str) -> list[str]:
    """Its own roles, and not those of its overlays."""
    return [name.lower() for name in cmsh.list(["category", f"use {category}", "roles"], "name") if name[0] != "["]


def places(overlays: Sequence[cluster.Overlay], node: str, category: str, own: Sequence[str]) -> dict[str, Place]:
    """For each role of a node in that category, the one of the highest priority. `own` are the category's."""
    givers = [(_CATEGORYS_PRIORITY, "category", category, own)]
    serving = (one for one in overlays if category in one.categories or node in one.nodes)
    givers += [(one.priority, "configurationoverlay", one.name, one.roles) for one in serving]
    return {
        role: (mode, f"use {name}", "roles", f"use {role}") for _, mode, name, roles in sorted(givers) for role in roles
    }


def is_kept(cmsh: Cmsh, old: Place, new: Place, is_clone: bool) -> bool:
    """Whether the second role has all of the first. Slurm's may have more queues, and GPUs where the first has none."""
    if old[-1] != f"use {NAME}":
        return not comparison.lost(cmsh, old, new, (), is_clone)
    detects = cmsh.show(old).get("gpuautodetect", "").lower() not in _NO_DETECTION
    ignored = ["queues"] if detects else ["queues", "gpuautodetect"]
    return {*_queues(cmsh, old)} <= {*_queues(cmsh, new)} and not comparison.lost(cmsh, old, new, ignored, is_clone)


def joins_queue(cmsh: Cmsh, settings: Settings) -> bool:
    """Nodes that the site has put in another queue do not join the stock one, and so leave it alone."""
    roles = set(filter(None, _serving(cmsh, settings, cluster.overlays(cmsh)).values()))
    return not roles or any(_joins(_queues(cmsh, role), settings["slurm_queue"]) for role in roles)


def plan(run: Run, cmsh: Cmsh, settings: Settings) -> Change | None:
    if cmsh.version < (9,):
        return _on_category(run, cmsh, settings)
    overlays, category = cluster.overlays(cmsh), settings["category"]
    name = f"{settings['slurm_overlay']}-{category}"
    own = ("configurationoverlay", f"use {name}", "roles", f"use {NAME}")
    if existing := next((one for one in overlays if one.name == name), None):
        if existing.nodes or {*existing.categories} - {category}:
            _say_once(run, f"Slurm's GPUs, since the overlay {name} serves other nodes too. Set them there in cmsh.")
            return None
        cover = [] if existing.categories else [f"append categories {category}"]
        lines = _edits(run, cmsh, settings, own, own)
        return Change(_DESCRIPTION, [*own[:2], *cover, *own[2:], *lines]) if lines or cover else None
    serving = _serving(cmsh, settings, overlays)
    if len(used := set(filter(None, serving.values()))) > 1:
        givers = " and ".join(sorted(place[1].removeprefix("use ") for place in used))
        _say_once(run, f"Slurm's GPUs, since the nodes get their settings from {givers}. Give each set a category.")
        return None
    role = used.pop() if used else _stock_role(overlays, settings)
    if role[0] == "category":
        return _on_category(run, cmsh, settings)
    if not (lines := _edits(run, cmsh, settings, role, own)) and all(serving.values()):
        return None
    # That overlay serves other nodes too, so a copy of it outranks it for ours.
    priority = min(max(one.priority for one in overlays if NAME in one.roles) + 10, _MAX_OVERLAY_PRIORITY)
    entry = [f"clone {role[1].removeprefix('use ')} {name}", f"set categories {category}", "clear nodes"]
    entry += ["set allheadnodes no", f"set priority {priority}"]
    # The copy would outrank the site's choice for its other roles too.
    others = sorted(_roles_in_use(cmsh, settings, overlays) & {*_overlay_of(role, overlays).roles} - {NAME})
    return Change(_DESCRIPTION, [role[0], *entry, "roles", *(f"unassign {other}" for other in others), role[3], *lines])


def _overlay_of(role: Place, overlays: Sequence[cluster.Overlay]) -> cluster.Overlay:
    return next(one for one in overlays if role[1] == f"use {one.name}")


def _roles_in_use(cmsh: Cmsh, settings: Settings, overlays: Sequence[cluster.Overlay]) -> set[str]:
    return {role for own in _places_by_node(cmsh, settings, overlays).values() for role in own}


def _serving(cmsh: Cmsh, settings: Settings, overlays: Sequence[cluster.Overlay]) -> dict[str, Place | None]:
    return {name: own.get(NAME) for name, own in _places_by_node(cmsh, settings, overlays).items()}


def _places_by_node(cmsh: Cmsh, settings: Settings, overlays: Sequence[cluster.Overlay]) -> dict[str, dict[str, Place]]:
    """The roles that each node has, or will have, in the category."""
    category = cluster.acting_category(cmsh, settings)
    own = of_category(cmsh, category)
    names = [*rules.nodes(settings), *cluster.members(cmsh, settings["category"])] or [""]
    return {name: places(overlays, name, category, own) for name in names}


def _stock_role(overlays: Sequence[cluster.Overlay], settings: Settings) -> Place:
    known = [one.name for one in overlays if NAME in one.roles]
    if (stock := settings["slurm_overlay"]) not in known:
        raise GpufleetError(f"Bright has no overlay {stock}. Set bright_slurm_overlay to one of {known}.")
    return "configurationoverlay", f"use {stock}", "roles", f"use {NAME}"


def _on_category(run: Run, cmsh: Cmsh, settings: Settings) -> Change | None:
    own = ("category", f"use {settings['category']}", "roles", f"use {NAME}")
    if NAME not in of_category(cmsh, source := cluster.acting_category(cmsh, settings)):
        _note_own_gpus(run, own)
        lines = [f"assign {NAME}", f"set queues {settings['slurm_queue']}", *_gpus(cmsh, None, settings)]
        return Change(_DESCRIPTION, [*own[:3], *lines])
    lines = _edits(run, cmsh, settings, ("category", f"use {source}", *own[2:]), own)
    return Change(_DESCRIPTION, [*own, *lines]) if lines else None


def _edits(run: Run, cmsh: Cmsh, settings: Settings, role: Place, own: Place) -> list[str]:
    """The lines for within `own`, which is `role` or is to be a copy of it."""
    present, queue = _queues(cmsh, role), settings["slurm_queue"]
    lines = [f"append queues {queue}"] if queue not in present and _joins(present, queue) else []
    if _has_sites_gpus(cmsh, role, settings):
        if settings["slurm_autodetect"] not in ("none", _detection(cmsh, role, settings)):
            _say_once(run, "bright_slurm_autodetect, since the site has set the GPUs another way. Change that in cmsh.")
        return lines
    if not (gpus := _gpus(cmsh, role, settings)):
        return lines
    members, busy = cluster.members(cmsh, settings["category"]), cluster.busy_nodes(cmsh, settings)
    if members and (busy is None or busy.intersection(members)):
        _say_once(
            run, f"Slurm's GPUs, which must not change under jobs. Run again once {settings['category']} is idle."
        )
        return lines
    _note_own_gpus(run, own)
    return lines + gpus


def _queues(cmsh: Cmsh, role: Place) -> list[str]:
    return cmsh_text.items(cmsh.get(role, "queues"))


def _joins(present: Sequence[str], queue: str) -> bool:
    return queue != rules.STOCK_QUEUE or queue in present or not present


def _gpu_resources(cmsh: Cmsh, role: Place) -> dict[str, dict[str, str]]:
    rows = cmsh.list([*role, "genericresources"], "alias", "name", "type", "count", "file")
    return {alias: row for alias, row in rows.items() if row["name"] == "gpu"}


def _detection(cmsh: Cmsh, role: Place, settings: Settings) -> str:
    """The role's, or else that of the whole instance. Empty for none."""
    if cmsh.version < (9,):
        return ""
    method = cmsh.get(role, "gpuautodetect").lower()
    if method in ("", "none"):
        method = cmsh.show(["wlm", f"use {settings['slurm_instance']}"]).get("gpuautodetect", "").lower()
    return "" if method in _NO_DETECTION else method


def _has_sites_gpus(cmsh: Cmsh, role: Place, settings: Settings) -> bool:
    """Ours become the site's once it adds detection, or changes a resource."""
    resources, detection, state = _gpu_resources(cmsh, role), _detection(cmsh, role, settings), load_state()
    category = settings["category"]
    has_our_name = role[1] in (f"use {category}", f"use {settings['slurm_overlay']}-{category}")
    if not (_name_of(role) in state["own_gpus"] or (state["predates_own_gpus"] and has_our_name)):
        return bool(resources or detection)
    is_edited = not all(_is_as_ours(alias, row) for alias, row in resources.items())
    return is_edited or bool(detection and settings["slurm_autodetect"] == "none")


def _note_own_gpus(run: Run, role: Place) -> None:
    if not run.check_mode:
        note(own_gpus=sorted({*load_state()["own_gpus"], _name_of(role)}))


def _name_of(role: Place) -> str:
    return f"{role[0]} {role[1].removeprefix('use ')}"


def _is_as_ours(alias: str, row: Mapping[str, str]) -> bool:
    number = re.fullmatch(r"gpu(\d*)", alias)
    return bool(number and not row["type"] and row["file"] == (f"/dev/nvidia{number[1]}" if number[1] else ""))


def _gpus(cmsh: Cmsh, role: Place | None, settings: Settings) -> list[str]:
    """The lines for within the role."""
    count, method = settings["slurm_gpus"], settings["slurm_autodetect"]
    present, setting = _gpu_resources(cmsh, role) if role else {}, "off" if method == "none" else method
    is_other = role and cmsh.version >= (9,) and cmsh.get(role, "gpuautodetect").lower() != setting
    wanted = {f"gpu{n}": {"name": "gpu", "file": f"/dev/nvidia{n}"} for n in range(count) if method == "none"}
    if method == "nvml":
        wanted = {"gpu": {"name": "gpu", "count": str(count)}}
    edits = [f"remove {alias}" for alias in present if alias not in wanted and method != "none"]
    for alias, values in wanted.items():
        if differing := [f"set {key} {v}" for key, v in values.items() if present.get(alias, {}).get(key) != v]:
            edits += [f"{'use' if alias in present else 'add'} {alias}", *differing]
            edits += ["set addtogresconfig no", ".."] if method == "nvml" else [".."]
    return ([f"set gpuautodetect {setting}"] if is_other else []) + (["genericresources", *edits] if edits else [])


def _say_once(run: Run, line: str) -> None:
    if line not in run.pending:
        run.pending.append(line)
