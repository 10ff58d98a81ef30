"""What slurm_gpu wrote and is no longer asked for, by the controller's record. It goes as a part of the plan."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

from ..._base import leftovers
from ..._base.errors import GpufleetError
from ..._base.run import Run
from ..variable_rules import Cluster
from . import leftover_rules, topology_undo_rules
from .draft_rules import Draft
from .host_rules import Host


def plan(run: Run, draft: Draft, nodes: Mapping[str, Host], cluster: Cluster) -> None:
    entries = {entry["name"]: entry for entry in leftovers.noted(run, "file")}
    if draft.is_new or not entries:
        return
    is_asked = cluster.topology != "keep"
    topology = None if is_asked else topology_undo_rules.ours_in(draft)
    if run.prunes:
        paths = (*draft.main.texts, *draft.cgroup.texts, *([topology.path] if topology else ()))
        run.digest.notices += [
            f"{path} was not pruned. Someone has edited lines that gpufleet wrote, so its leftovers are not known. "
            "Remove them by hand."
            for path in paths
            if path in entries and entries[path].get("is_tangled")
        ]
    should_prune = partial(leftovers.should_prune, run)
    pruner = leftover_rules.Pruner(draft, cluster, should_prune, has_topology=is_asked or bool(topology))
    try:
        if main := leftover_rules.past(draft.original.main, entries):
            pruner.of_main(main, nodes)
        if topology:
            topology_undo_rules.prune(draft, topology, entries, main.earlier if main else None, should_prune)
        if cgroup := leftover_rules.past(draft.original.cgroup, entries):
            pruner.of_cgroup(cgroup)
    except GpufleetError as error:  # an earlier text may include a file that is gone, say
        if run.prunes:
            run.pending.append(f"pruning Slurm's files: {error}")
    pruner.of_plugin(entries)
