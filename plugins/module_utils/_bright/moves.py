"""Which nodes must not change their category: those that have jobs, and those that would lose something."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache, partial

from .._base.run import Run
from .._editors import hostlist
from . import cluster, comparison, disk_setup_rules, loss_rules, request_rules, slurm_role, state
from .cmsh import Cmsh
from .settings import BrightSettings

_EXCLUDE_LISTS = tuple(f"excludelist{use}" for use in ("update", "syncinstall", "fullinstall", "grab", "grabnew"))
_COMPARED_APART = ("name", "nodes", "softwareimage", "disksetup", "roles", *_EXCLUDE_LISTS)


def held(run: Run, cmsh: Cmsh, settings: BrightSettings, *, drained_by_site: bool) -> list[str]:
    """List the nodes that have to stay where they are, and note why as pending."""
    known = cluster.nodes(cmsh)
    present = {name: known[name]["category"] for name in request_rules.node_names(settings) if name in known}
    sources = {name: category for name, category in present.items() if category != settings.category}
    if not sources:
        return []
    by_reason: dict[str, list[str]] = {}
    for name, reason in _by_work(cmsh, settings, list(sources), drained_by_site=drained_by_site).items():
        by_reason.setdefault(reason, []).append(name)
    for name, reasons in _by_loss(cmsh, settings, sources).items():
        for reason in reasons:
            by_reason.setdefault(reason, []).append(name)
    run.pending += [f"assigning {hostlist.fold(names)}, {reason}" for reason, names in by_reason.items()]
    return [name for names in by_reason.values() for name in names]


def _by_work(cmsh: Cmsh, settings: BrightSettings, names: Sequence[str], *, drained_by_site: bool) -> dict[str, str]:
    """Say why each node may have work, which the commit would end as its roles switch their services."""
    busy = cluster.busy_nodes(cmsh, settings)
    found = {}
    for name, roles in cmsh.roles(names).items():
        if busy is None and slurm_role.NAME in roles:
            found[name] = "since squeue does not answer, and jobs may run there. Mend Slurm, and run again."
        elif name in (busy or ()):
            found[name] = "where jobs run. Drain those nodes in Slurm, and run again once the jobs have ended."
        elif (other := loss_rules.other_scheduler(roles)) and not drained_by_site:
            found[name] = (
                f"whose role {other} may run work. Drain those nodes in that scheduler, and set "
                "gpufleet_drained_by_site."
            )
    return found


def _by_loss(cmsh: Cmsh, settings: BrightSettings, sources: Mapping[str, str]) -> dict[str, list[str]]:
    category, target = settings.category, cluster.acting_category(cmsh, settings)
    layout, overlays = cmsh.get(["category", f"use {target}"], "disksetup"), cluster.overlays(cmsh)
    found: dict[str, list[str]] = {name: [] for name in sources}
    for source in dict.fromkeys(sources.values()):
        names = [name for name in sources if sources[name] == source]
        own_layout = cmsh.get(["category", f"use {source}"], "disksetup")
        if not (settings.repartition or own_layout == layout or disk_setup_rules.is_same(own_layout, layout)):
            erased = f"whose disks the layout of {category} would erase at their next boot"
            for name in names:
                found[name].append(f"{erased}. Set bright_repartition to true.")
        if settings.allow_loss or source == target:
            continue
        of_category = _of_category(cmsh, source, target)
        for name, of_roles in _of_roles(cmsh, overlays, names, source, target).items():
            if lost := of_category + of_roles:
                found[name].append(
                    f"which would lose what {source} gives them: {'; '.join(lost)}. Give {category} the same, name a "
                    "new bright_category for them, or set bright_allow_loss."
                )
    return found


def _of_category(cmsh: Cmsh, source: str, target: str) -> list[str]:
    places = ["category", f"use {source}"], ["category", f"use {target}"]
    lost = comparison.lost(cmsh, *places, _COMPARED_APART, is_clone=_is_clone(source, target))
    for name in _EXCLUDE_LISTS:
        if entries := loss_rules.excluded(*(cmsh.get(place, name) for place in places)):
            lost.append(f"{' '.join(entries[:5])} in {name}")
    return lost


def _is_clone(source: str, target: str) -> bool:
    return state.load().cloned_from.get(target) == source


def _of_roles(
    cmsh: Cmsh, overlays: Sequence[cluster.Overlay], names: Sequence[str], source: str, target: str
) -> dict[str, list[str]]:
    """List each node's lost roles. The place that wins for a role has to be the same afterwards, or an equal one."""
    is_kept = cache(partial(slurm_role.is_kept, cmsh, is_clone=_is_clone(source, target)))
    own_roles = {category: slurm_role.of_category(cmsh, category) for category in (source, target)}
    found: dict[str, list[str]] = {name: [] for name in names}
    for name in names:
        before = slurm_role.of_node(overlays, name, source, own_roles[source])
        after = slurm_role.of_node(overlays, name, target, own_roles[target])
        for role, place in before.items():
            if place == after.get(role):
                continue
            if role not in after or not is_kept(place, after[role]):
                found[name].append(f"the role {role} of {place.owner}")
    return found
