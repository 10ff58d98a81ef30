"""Finding out, before any file is written, whether Slurm and each host can take the plan."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..._base.errors import GpufleetError
from ..._base.run import Run
from .. import client, copies, daemons, identity
from .. import trial as slurm_trial
from ..conf import edit_rules
from ..conf.document_text import Document
from ..job_mode import mode_rules
from . import addresses, reloading
from . import member as slurm_member
from .plan_rules import Plan

_UNCHANGED = "so none of Slurm's files was changed"


def check_syntax(main: Document) -> None:
    with slurm_trial.scratch({"slurm.conf": main.flattened()}) as config:
        result = client.run(config, "scontrol", "show", "hostnames", "x")
    if not result.ok:
        raise GpufleetError(
            f"Slurm rejects the planned {main.path}, so none of its files was changed:\n{result.tail(5)}"
        )


def check_host(run: Run, options: Mapping[str, Any]) -> dict[str, Any]:
    """Gives what the later steps need to know of the host as it was."""
    plan, own = Plan.of(options), options["host"]
    member = slurm_member.Member(plan, own)
    try:
        shared = member.check_writable()
    except GpufleetError as error:
        raise GpufleetError(f"{error} None of Slurm's files was changed, on any host.") from error
    takes_part = own["is_in_play"] or not (member.is_bare or "slurm.conf" in member.share.foreign)
    runs_slurmd = takes_part and daemons.is_running(daemons.NODE) and not daemons.is_unconfigured()
    if member.node and member.node["is_new"]:
        addresses.check_controller_is_known(member.node["name"], plan.controller)
    if plan.activation and (member.node or runs_slurmd) and daemons.program("slurmd"):  # which a preview may lack
        _try_slurmd(plan, member.config, member.node)
    return {
        "found": {
            "shared": shared,
            "slurmd": reloading.watch() if runs_slurmd else None,
            "runs_slurmctld": takes_part and daemons.is_running(daemons.CONTROLLER),
        }
    }


def _try_slurmd(plan: Plan, config: str, node: Mapping[str, Any] | None) -> None:
    """slurmd exits 0 whatever it finds, so the devices are counted."""
    main = copies.planned("slurm.conf", plan, config)
    names = ["cgroup.conf"]
    if node and (node["is_checkable"] or not node["gpus"]):
        names.append("gres.conf")
    else:  # its resources are left out, since slurmd would wait for a missing device and then fail
        main = edit_rules.apply(Document(config, {config: main.flattened()}.get), {"GresTypes": None})
    others = {name: copies.planned(name, plan, config, main.get("ClusterName")).flattened() for name in names}
    name = node["name"] if node else identity.node()[0]
    trial = slurm_trial.print_gres(main, others, identity.naming_arguments(name))
    if trial.node_name not in (name, "") or "Unable to determine this slurmd's NodeName" in trial.result.stderr:
        taken = f"takes this host for {trial.node_name}" if trial.node_name else "finds no node for this host"
        raise GpufleetError(
            f"With the planned files, slurmd {taken}, and not for {name}, {_UNCHANGED}. Give {name} the NodeHostname "
            f"{daemons.host_name()}, or start slurmd with -N {name}."
        )
    if not trial.result.ok:
        raise GpufleetError(f"With the planned files, slurmd finds an error here, {_UNCHANGED}:\n{trial.complaints}")
    found = len(mode_rules.gpu_devices(trial.result.stderr))
    if node and node["is_checkable"] and found != node["gpus"]:
        raise GpufleetError(
            f"With the planned files, slurmd finds {found} of {node['gpus']} GPUs here, {_UNCHANGED}. Check "
            f"slurm_gpu_gpus, slurm_gpu_autodetect and what it says:\n{trial.complaints}"
        )
