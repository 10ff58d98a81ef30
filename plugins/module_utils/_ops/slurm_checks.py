"""Finding out, before any file is written, whether Slurm and each host can take the plan."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._errors import GpufleetError
from .._formats.slurm_document import Document
from .._host import slurm, slurm_client
from .._rules import compute_modes, slurm_edit
from .._rules.slurm_change import Plan
from . import slurm_addresses, slurm_copies, slurm_identity, slurm_member, slurm_reload, slurm_trial
from .run import Run

_UNCHANGED = "so none of Slurm's files was changed"


def check_syntax(main: Document) -> None:
    with slurm_trial.scratch({"slurm.conf": main.flattened()}) as config:
        result = slurm_client.run(config, "scontrol", "show", "hostnames", "x")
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
    runs_slurmd = takes_part and slurm.is_running(slurm.NODE) and not slurm.is_unconfigured()
    if member.node and member.node["is_new"]:
        slurm_addresses.check_controller_is_known(member.node["name"], plan.controller)
    if plan.activation and (member.node or runs_slurmd) and slurm.program("slurmd"):  # which a preview may lack
        _try_slurmd(plan, member.config, member.node)
    return {
        "found": {
            "shared": shared,
            "slurmd": slurm_reload.watch() if runs_slurmd else None,
            "runs_slurmctld": takes_part and slurm.is_running(slurm.CONTROLLER),
        }
    }


def _try_slurmd(plan: Plan, config: str, node: Mapping[str, Any] | None) -> None:
    """slurmd exits 0 whatever it finds, so the devices are counted."""
    main = slurm_copies.planned("slurm.conf", plan, config)
    names = ["cgroup.conf"]
    if node and (node["is_checkable"] or not node["gpus"]):
        names.append("gres.conf")
    else:  # its resources are left out, since slurmd would wait for a missing device and then fail
        main = slurm_edit.apply(Document(config, {config: main.flattened()}.get), {"GresTypes": None})
    others = {name: slurm_copies.planned(name, plan, config, main.get("ClusterName")).flattened() for name in names}
    name = node["name"] if node else slurm_identity.node()[0]
    trial = slurm_trial.print_gres(main, others, slurm_identity.naming_arguments(name))
    if trial.node_name not in (name, "") or "Unable to determine this slurmd's NodeName" in trial.result.stderr:
        taken = f"takes this host for {trial.node_name}" if trial.node_name else "finds no node for this host"
        raise GpufleetError(
            f"With the planned files, slurmd {taken}, and not for {name}, {_UNCHANGED}. Give {name} the NodeHostname "
            f"{slurm.host_name()}, or start slurmd with -N {name}."
        )
    if not trial.result.ok:
        raise GpufleetError(f"With the planned files, slurmd finds an error here, {_UNCHANGED}:\n{trial.complaints}")
    found = len(compute_modes.gpu_devices(trial.result.stderr))
    if node and node["is_checkable"] and found != node["gpus"]:
        raise GpufleetError(
            f"With the planned files, slurmd finds {found} of {node['gpus']} GPUs here, {_UNCHANGED}. Check "
            f"slurm_gpu_gpus, slurm_gpu_autodetect and what it says:\n{trial.complaints}"
        )
