"""Finds out, before any file is written, whether Slurm and each host can take the plan."""

from __future__ import annotations

from ..._base.errors import GpufleetError
from .. import client, copies, daemons, identity, trial
from ..conf import edit_rules
from ..conf.document_text import Document
from ..job_mode import mode_rules
from . import addresses, reloading
from .member import Delivery
from .member_rules import Member
from .plan_rules import Findings, Plan, PlannedNode

_UNCHANGED = "so none of Slurm's files was changed"


def check_syntax(main: Document) -> None:
    with trial.scratch({"slurm.conf": main.flattened()}) as config:
        result = client.run(config, "scontrol", "show", "hostnames", "x")
    if not result.ok:
        raise GpufleetError(
            f"Slurm rejects the planned {main.path}, so none of its files was changed:\n{result.tail(5)}"
        )


def check_host(plan: Plan, member: Member) -> dict[str, Findings]:
    """Refuse a plan that this host cannot take."""
    delivery = Delivery(plan, member)
    node = delivery.node
    try:
        shared = delivery.check_writable()
    except GpufleetError as error:
        raise GpufleetError(f"{error} None of Slurm's files was changed, on any host.") from error
    takes_part = member.is_in_play or not (delivery.is_bare or "slurm.conf" in delivery.share.foreign)
    runs_slurmd = takes_part and daemons.runs_as_node()
    if node and node.is_new:
        addresses.check_controller_is_known(node.name, plan.controller_address)
    if plan.activation and (node or runs_slurmd) and daemons.program("slurmd"):  # which a preview may lack
        _try_slurmd(plan, delivery.config, node)
    runs_slurmctld = takes_part and daemons.is_running(daemons.CONTROLLER)
    return {"found": Findings(shared, reloading.watch() if runs_slurmd else None, runs_slurmctld)}


def _try_slurmd(plan: Plan, config: str, node: PlannedNode | None) -> None:
    """Run `slurmd -G` on the planned files. It exits 0 whatever it finds, so the devices are counted."""
    main = copies.planned("slurm.conf", plan, config)
    names = ["cgroup.conf"]
    if node and (node.is_checkable or not node.gpus):
        names.append("gres.conf")
    else:  # its resources are left out, since slurmd would wait for a missing device and then fail
        main = edit_rules.apply(Document(config, {config: main.flattened()}.get), {"GresTypes": None})
    others = {name: copies.planned(name, plan, config, main.get("ClusterName")).flattened() for name in names}
    name = node.name if node else identity.node()[0]
    tried = trial.print_gres(main, others, identity.naming_arguments(name))
    if tried.node_name not in (name, "") or "Unable to determine this slurmd's NodeName" in tried.result.stderr:
        taken = f"takes this host for {tried.node_name}" if tried.node_name else "finds no node for this host"
        raise GpufleetError(
            f"With the planned files, slurmd {taken}, and not for {name}, {_UNCHANGED}. Give {name} the NodeHostname "
            f"{daemons.host_name()}, or start slurmd with -N {name}."
        )
    if not tried.result.ok:
        raise GpufleetError(f"With the planned files, slurmd finds an error here, {_UNCHANGED}:\n{tried.complaints}")
    found = len(mode_rules.gpu_devices(tried.result.stderr))
    if node and node.is_checkable and found != node.gpus:
        raise GpufleetError(
            f"With the planned files, slurmd finds {found} of {node.gpus} GPUs here, {_UNCHANGED}. Check "
            f"slurm_gpu_gpus and slurm_gpu_autodetect. slurmd says:\n{tried.complaints}"
        )
