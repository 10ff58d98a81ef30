"""Plans a cluster's files: a whole new set, or what GPUs need in the site's."""

from __future__ import annotations

from collections.abc import Mapping

from ..._base.errors import GpufleetError, about
from .. import default_rules
from ..conf import edit_rules, gres_edit_rules, gres_rules, value_rules
from ..conf.document_text import Document
from ..conf.slurm_text import name_of
from ..job_mode import hook_rules
from ..variable_rules import Cluster
from . import memlock_rules, node_gpu_rules, node_rules
from .draft_rules import Draft
from .host_rules import Host
from .plan_rules import Activation

_CONSTRAIN = "keeping jobs from each other's GPUs, with ConstrainDevices=yes and TaskPlugin=task/cgroup"


def plan(draft: Draft, controller: Host | None, nodes: Mapping[str, Host], cluster: Cluster) -> None:
    """Edit the draft. `controller` is given for a new cluster, and only then."""
    has_cgroups = draft.version >= default_rules.FIRST_WITH_CGROUP_V2 or not any(
        host.has_cgroup_v2 for host in nodes.values()
    )
    with about("slurm_gpu"):
        if controller:
            _start(draft, controller, nodes, cluster, has_cgroups=has_cgroups)
        _retire_old_recipes(draft)
        draft.main = draft.with_asked(draft.main, cluster.settings)
        draft.cgroup = draft.with_asked(draft.cgroup, cluster.cgroup_settings)
        if cluster.unlimited_memlock:
            memlock_rules.plan(draft, cluster.settings)
        node_rules.define(draft, nodes, cluster.oversubscribe)
    node_gpu_rules.take_own_gres(
        draft, {name: host.own_gres for name, host in nodes.items() if host.own_gres is not None}
    )
    node_gpu_rules.give_gpus(draft, nodes)
    _add_what_gpus_need(draft, cluster, has_cgroups=has_cgroups)
    hook_rules.plan(draft, nodes, cluster)
    _check_together(draft, nodes)


def _start(draft: Draft, controller: Host, nodes: Mapping[str, Host], cluster: Cluster, *, has_cgroups: bool) -> None:
    if not nodes:
        raise GpufleetError(
            "A new cluster needs a node, and this run has none left. If the nodes have failed, mend their errors. "
            "Otherwise add one to slurm_nodes, and to --limit."
        )
    stock = default_rules.new_cluster(controller, draft.version, has_cgroups=has_cgroups)
    settings = default_rules.overridden(stock, default_rules.translated(cluster.settings, draft.version))
    draft.main = edit_rules.apply(draft.main, settings)
    if has_cgroups:
        draft.cgroup = edit_rules.apply(draft.cgroup, {"ConstrainDevices": "yes", "ConstrainCores": "yes"})


def _retire_old_recipes(draft: Draft) -> None:
    """Replace the settings that this release no longer has."""
    if draft.version >= default_rules.FIRST_WITHOUT_OLD_RECIPES:
        if draft.main.get("SelectType").lower().endswith("cons_res"):
            draft.main = edit_rules.apply(draft.main, {"SelectType": "select/cons_tres"})
        draft.cgroup = edit_rules.apply(draft.cgroup, {"CgroupAutomount": None})


def _add_what_gpus_need(draft: Draft, cluster: Cluster, *, has_cgroups: bool) -> None:
    main = draft.main
    settings = {"SlurmctldParameters": "enable_configless"} if cluster.configless else {}
    if not value_rules.has(main.get("GresTypes"), "gpu"):
        draft.main = edit_rules.apply(main, settings)
        return
    if _has_database(main):
        settings["AccountingStorageTRES"] = "gres/gpu"
    constrains = value_rules.is_true(draft.cgroup.get("ConstrainDevices")) and value_rules.has(
        main.get("TaskPlugin"), "cgroup"
    )
    asked = value_rules.checked(cluster.cgroup_settings, "slurm_gpu_cgroup_settings")
    is_decided = any(
        name_of(key) == "constraindevices" and not value_rules.is_true(v or "") for key, v in asked.items()
    )
    if not has_cgroups:
        draft.pending.append(
            "keeping jobs from each other's GPUs. These nodes use cgroup v2, which Slurm supports only from 22.05 on. "
            "Upgrade Slurm, and run again."
        )
    elif not constrains and not is_decided and draft.may(_CONSTRAIN):
        settings["TaskPlugin"] = "task/cgroup"
        draft.cgroup = edit_rules.apply(draft.cgroup, {"ConstrainDevices": "yes"})
    draft.main = edit_rules.apply(main, settings)


def _has_database(main: Document) -> bool:
    return main.get("AccountingStorageType").lower().endswith("slurmdbd")


def _check_together(draft: Draft, nodes: Mapping[str, Host]) -> None:
    """Refuse the conflicts that none of Slurm's programs reports before the daemons fail on them."""
    main, lines = draft.main, gres_edit_rules.Lines(draft.gres)
    if main.get("AccountingStorageTRES") and not _has_database(main):
        entry = main.definitions["accountingstoragetres"][-1]
        raise entry.fault(
            "slurmctld does not start with AccountingStorageTRES and no slurmdbd. Remove AccountingStorageTRES, or "
            "set up slurmdbd first."
        )
    for name in nodes.keys() & main.nodes.keys():
        record = main.nodes[name]
        have = record.values.get("gres", "")
        for kind in (item.partition(":")[0] for item in value_rules.items(have)):
            if not value_rules.has(main.get("GresTypes"), kind):
                raise record.entry.fault(
                    f"{name} has {kind}, which GresTypes does not list. Add {kind} to GresTypes in slurm_gpu_settings."
                )
        files = [file for file in lines.gpu_files(name) if file]
        is_changed = draft.original.main.nodes.get(name, record).values.get("gres") != record.values.get("gres")
        if is_changed and files and not lines.autodetect(name) and len(files) != gres_rules.gpu_count(have):
            raise record.entry.fault(
                f"{name} has Gres={have}, but gres.conf gives it {len(files)} GPUs. Make the two files agree."
            )


def activation(draft: Draft) -> Activation:
    before = draft.original
    changed = {
        name
        for old, new in ((before.main, draft.main), (before.cgroup, draft.cgroup))
        for name in old.definitions.keys() | new.definitions.keys()
        if old.values(name) != new.values(name)
    }
    moves_nodes = _nodes_less_features(before.main) != _nodes_less_features(draft.main)
    moves_nodes |= before.gres.texts != draft.gres.texts
    is_old = draft.version < default_rules.FIRST_THAT_RECONFIGURES_ALL
    need_restart = default_rules.NEED_RESTART_BEFORE_23_11 if is_old else default_rules.NEED_RESTART_ALWAYS
    if changed & need_restart or (is_old and moves_nodes):
        return Activation.RESTART
    hooks = default_rules.HOOKS.values()  # these are read anew for each job
    is_edited = any(draft.read(path) != text for path, text in draft.texts.items() if path not in hooks)
    return Activation.RECONFIGURE if is_edited or draft.needs_loading else Activation.NONE


def _nodes_less_features(main: Document) -> dict[str, dict[str, str]]:
    return {name: {**record.values, "features": ""} for name, record in main.nodes.items()}
