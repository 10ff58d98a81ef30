"""Planning a cluster's files: a whole new set, or what GPUs need in the site's."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..._base.errors import GpufleetError, about
from .. import default_rules
from ..conf import edit_rules, gres_edit_rules, gres_rules, value_rules
from ..conf.document_text import Document
from ..conf.slurm_text import name_of
from ..job_mode import hook_rules
from ..name_rules import Host
from . import node_gpu_rules, node_rules
from .draft_rules import Draft

_CONSTRAIN = "keeping jobs from each other's GPUs, with ConstrainDevices=yes and TaskPlugin=task/cgroup"


def stronger(*activations: str) -> str:
    return max(activations, key=("", "reconfigure", "restart").index)


def plan(draft: Draft, controller: Host, nodes: Mapping[str, Host], options: Mapping[str, Any]) -> None:
    """Each node's `own_gres` is the text of a gres.conf that it does not share with the controller."""
    has_cgroups = draft.version >= default_rules.FIRST_WITH_CGROUP_V2 or not any(h["cgroup_v2"] for h in nodes.values())
    with about("slurm_gpu"):
        if draft.is_new:
            _start(draft, controller, nodes, options, has_cgroups)
        _retire_old_recipes(draft)
        draft.main = draft.with_asked(draft.main, options["settings"])
        draft.cgroup = draft.with_asked(draft.cgroup, options["cgroup_settings"])
        node_rules.define(draft, nodes, options)
    node_gpu_rules.take_own_gres(draft, {name: h["own_gres"] for name, h in nodes.items() if h["own_gres"] is not None})
    node_gpu_rules.give_gpus(draft, nodes)
    _add_what_gpus_need(draft, options, has_cgroups)
    hook_rules.plan(draft, nodes, options)
    _check_together(draft, nodes)


def _start(
    draft: Draft, controller: Host, nodes: Mapping[str, Host], options: Mapping[str, Any], has_cgroups: bool
) -> None:
    if not nodes:
        raise GpufleetError("A new cluster needs a node. Add one to slurm_nodes, and to --limit.")
    stock = default_rules.new_cluster(controller, draft.version, has_cgroups)
    settings = default_rules.overridden(stock, default_rules.translated(options["settings"], draft.version))
    draft.main = edit_rules.apply(draft.main, settings)
    if has_cgroups:
        draft.cgroup = edit_rules.apply(draft.cgroup, {"ConstrainDevices": "yes", "ConstrainCores": "yes"})


def _retire_old_recipes(draft: Draft) -> None:
    """A release that still has them keeps them."""
    if draft.version >= default_rules.FIRST_WITHOUT_OLD_RECIPES:
        if draft.main.get("SelectType").lower().endswith("cons_res"):
            draft.main = edit_rules.apply(draft.main, {"SelectType": "select/cons_tres"})
        draft.cgroup = edit_rules.apply(draft.cgroup, {"CgroupAutomount": None})


def _add_what_gpus_need(draft: Draft, options: Mapping[str, Any], has_cgroups: bool) -> None:
    main = draft.main
    settings = {"SlurmctldParameters": "enable_configless"} if options["configless"] else {}
    if not value_rules.has(main.get("GresTypes"), "gpu"):
        draft.main = edit_rules.apply(main, settings)
        return
    if _has_database(main):
        settings["AccountingStorageTRES"] = "gres/gpu"
    constrains = value_rules.is_true(draft.cgroup.get("ConstrainDevices")) and value_rules.has(
        main.get("TaskPlugin"), "cgroup"
    )
    asked = value_rules.checked(options["cgroup_settings"], "slurm_gpu_cgroup_settings")
    is_decided = any(
        name_of(key) == "constraindevices" and not value_rules.is_true(v or "") for key, v in asked.items()
    )
    if not has_cgroups:
        draft.pending.append("jobs can use each other's GPUs, as Slurm before 22.05 has no cgroup v2. Upgrade it.")
    elif not constrains and not is_decided and draft.may(_CONSTRAIN):
        settings["TaskPlugin"] = "task/cgroup"
        draft.cgroup = edit_rules.apply(draft.cgroup, {"ConstrainDevices": "yes"})
    draft.main = edit_rules.apply(main, settings)


def _has_database(main: Document) -> bool:
    return main.get("AccountingStorageType").lower().endswith("slurmdbd")


def _check_together(draft: Draft, nodes: Mapping[str, Host]) -> None:
    """What none of Slurm's programs reports before the daemons fail on it."""
    main, lines = draft.main, gres_edit_rules.Lines(draft.gres)
    if main.get("AccountingStorageTRES") and not _has_database(main):
        entry = main.definitions["accountingstoragetres"][-1]
        raise entry.fault("slurmctld does not start with AccountingStorageTRES and no slurmdbd. Take it out.")
    for name in nodes.keys() & main.nodes.keys():
        record = main.nodes[name]
        have = record.values.get("gres", "")
        for kind in (item.partition(":")[0] for item in value_rules.items(have)):
            if not value_rules.has(main.get("GresTypes"), kind):
                raise record.entry.fault(
                    f"{name} has {kind}, which GresTypes does not list. Add it in slurm_gpu_settings."
                )
        files = [file for file in lines.gpu_files(name) if file]
        is_changed = draft.original["main"].nodes.get(name, record).values.get("gres") != record.values.get("gres")
        if is_changed and files and not lines.autodetect(name) and len(files) != gres_rules.gpu_count(have):
            raise record.entry.fault(f"{name} has Gres={have}, but gres.conf gives it {len(files)} GPUs. Correct one.")


def activation(draft: Draft) -> str:
    """What makes the daemons take the files: restart, reconfigure, or nothing."""
    before = draft.original
    changed = {
        name
        for old, new in ((before["main"], draft.main), (before["cgroup"], draft.cgroup))
        for name in old.definitions.keys() | new.definitions.keys()
        if old.values(name) != new.values(name)
    }
    shapes = [
        {name: {**r.values, "features": ""} for name, r in one.nodes.items()} for one in (before["main"], draft.main)
    ]
    moves_nodes = shapes[0] != shapes[1] or before["gres"].texts != draft.gres.texts
    is_old = draft.version < default_rules.FIRST_THAT_RECONFIGURES_ALL
    if changed & default_rules.NEED_RESTART_ALWAYS or (
        is_old and (moves_nodes or changed & default_rules.NEED_RESTART_BEFORE_23_11)
    ):
        return "restart"
    hooks = default_rules.HOOKS.values()  # these are read anew for each job
    return (
        "reconfigure"
        if any(draft.read(path) != text for path, text in draft.texts.items() if path not in hooks)
        else ""
    )
