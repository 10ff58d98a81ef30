"""Slurm, as Bright configures it."""

from __future__ import annotations

import os
from functools import partial

from .._base import commands
from .._base.errors import GpufleetError
from .._base.run import Run
from .._slurm.api import Document, copies, default_rules, edit_rules, edited_files, name_of, value_rules
from . import cluster, cmsh_text, slurm_role, state
from .change import Change, act, converge
from .cmsh import Cmsh, program
from .settings import BrightSettings

_HEADS_ROLES = ["device", "use master", "roles"]
_RESTART = ["device", "foreach -l slurmserver (services; restart slurmctld)"]
_RESTART_IN_8 = ["device", "services master", "restart slurm"]
_FOR_8 = {"SelectType": "select/cons_res", "SelectTypeParameters": "CR_Core"}


def check(cmsh: Cmsh, settings: BrightSettings) -> None:
    if cmsh.is_before_9:
        if settings.slurm_autodetect != "none":
            raise GpufleetError("Bright 8.2 cannot detect GPUs. Set bright_slurm_autodetect to none.")
    elif settings.slurm_instance in cmsh.list(["wlm"], "name") and slurm_role.joins_queue(cmsh, settings):
        queues = cmsh.list(["wlm", f"use {settings.slurm_instance}", "jobqueue"], "name")
        if settings.slurm_queue not in queues:
            raise GpufleetError(
                f"Slurm has no queue {settings.slurm_queue}. Set bright_slurm_queue to one of {[*queues]}."
            )


def ensure(run: Run, cmsh: Cmsh, settings: BrightSettings) -> None:
    if not _is_set_up(run, cmsh, settings):
        return
    wlm, queue = ["wlm", f"use {settings.slurm_instance}"], settings.slurm_queue
    if not cmsh.is_before_9:
        converge(run, cmsh, partial(_plan_item, cmsh, wlm, "grestypes", "gpu", "let Slurm know of GPUs"))
    converge(run, cmsh, partial(slurm_role.plan, run, cmsh, settings))
    cgroups = [*_HEADS_ROLES, "use slurmserver", "cgroups"] if cmsh.is_before_9 else [*wlm, "cgroups"]
    constrain = partial(_plan_value, cmsh, cgroups, "constraindevices", "yes")
    if constrain() and _is_idle_for(run, cmsh, settings, "constraindevices yes"):
        converge(run, cmsh, constrain)
    if settings.slurm_oversubscribe and slurm_role.joins_queue(cmsh, settings):
        place = ["jobqueue", f"use slurm {queue}"] if cmsh.is_before_9 else [*wlm, "jobqueue", f"use {queue}"]
        _oversubscribe(run, cmsh, place, settings.slurm_oversubscribe)
    accounting = _accounting(run, cmsh, settings) if settings.slurm_accounting else {}
    _extra_lines(run, cmsh, settings, default_rules.overridden(accounting, settings.slurm_settings))
    restart = _RESTART_IN_8 if cmsh.is_before_9 else _RESTART
    is_due = state.load().slurm_awaits_restart or cluster.slurm_config(cmsh, settings.slurm_instance) in run.written
    if is_due and act(run, "restart Slurm's controller, which keeps its jobs", restart, interrupts=True):
        cmsh.run(restart)
        state.update(run, slurm_awaits_restart=False)


def _is_set_up(run: Run, cmsh: Cmsh, settings: BrightSettings) -> bool:
    if not cmsh.is_before_9:
        if settings.slurm_instance in cmsh.list(["wlm"], "name"):
            return True
        run.pending.append(
            f"giving Slurm the GPUs, since Bright has no Slurm named {settings.slurm_instance}. Set one up under that "
            "name with the wizard cm-wlm-setup, and run again."
        )
        return False
    if "slurmserver" in cmsh.list(_HEADS_ROLES, "name"):
        return True
    if run.act("set Slurm up: wlm-setup -w slurm -s"):
        commands.output([program("wlm-setup") or "wlm-setup", "-w", "slurm", "-s"], 3600)
    return not run.check_mode


def _plan_value(cmsh: Cmsh, place: list[str], name: str, value: str) -> Change | None:
    present = cmsh.get(place, name)
    if present.lower() == value.lower():
        return None
    return Change(f"change Slurm's {name} from {present or 'nothing'}", [*place, f"set {name} {value}"])


def _oversubscribe(run: Run, cmsh: Cmsh, place: list[str], wanted: str) -> None:
    """Set the queue's policy. It may have other nodes too, so one that the site has chosen stands."""
    present = cmsh.get(place, "oversubscribe").upper()
    if present.startswith(("EXCLUSIVE", "FORCE")) and present != wanted.upper():
        run.pending.append(
            f"setting oversubscribe {wanted}, since the queue has {present}. Change the queue in cmsh, or set "
            "bright_slurm_oversubscribe to an empty text."
        )
    else:
        converge(run, cmsh, partial(_plan_value, cmsh, place, "oversubscribe", wanted))


def _plan_item(cmsh: Cmsh, place: list[str], name: str, item: str, description: str) -> Change | None:
    has_it = item in cmsh_text.items(cmsh.get(place, name))
    return None if has_it else Change(description, [*place, f"append {name} {item}"])


def _is_idle_for(run: Run, cmsh: Cmsh, settings: BrightSettings, change: str) -> bool:
    is_idle = cluster.squeue(cmsh, settings.slurm_instance, "%i") == []
    if not is_idle:
        run.pending.append(f"setting {change}, which is unsafe under jobs. Run again once squeue shows an empty queue.")
    return is_idle


def _accounting(run: Run, cmsh: Cmsh, settings: BrightSettings) -> dict[str, object]:
    """Give the lines for slurm.conf. Where Bright has a property for the TRES, it writes that line itself."""
    document = Document(cluster.slurm_config(cmsh, settings.slurm_instance), copies.read)
    if "slurmdbd" not in document.get("AccountingStorageType"):
        run.pending.append("turning on GPU accounting, which needs slurmdbd. Set slurmdbd up with Bright's wizard.")
        return {}
    gathers = document.get("JobAcctGatherType") not in ("", "jobacct_gather/none")
    lines: dict[str, object] = {} if gathers else {"JobAcctGatherType": "jobacct_gather/cgroup"}
    wlm = ["wlm", f"use {settings.slurm_instance}"]
    if cmsh.is_before_9 or "accountingstoragetres" not in cmsh.show(wlm):
        return {**lines, "AccountingStorageTRES": "gres/gpu"}
    converge(
        run, cmsh, partial(_plan_item, cmsh, wlm, "accountingstoragetres", "gres/gpu", "have Slurm account for GPUs")
    )
    return lines


def _extra_lines(run: Run, cmsh: Cmsh, settings: BrightSettings, wanted: dict[str, object]) -> None:
    if not wanted and not cmsh.is_before_9:
        return
    path = cluster.slurm_config(cmsh, settings.slurm_instance)
    if not os.path.exists(path):
        raise GpufleetError(f"{path}: no such file. Check bright_slurm_instance.")
    with edited_files.opened(run) as group:
        document = group.document(path)
        if cmsh.is_before_9 and "cons_" not in document.get("SelectType"):  # else the site's schedules GPUs too
            wanted = {**_FOR_8, **wanted}
        unsafe = [f"{key}={value}" for key, value in wanted.items() if _is_unsafe(document, key, value)]
        if unsafe and not _is_idle_for(run, cmsh, settings, " ".join(unsafe)):
            wanted = {}
        texts = edit_rules.apply(document, wanted, {}, {}, []).texts
        if any(group.read(name) != text for name, text in texts.items()):
            state.update(run, slurm_awaits_restart=True)
        group.save(texts)


def _is_unsafe(document: Document, key: str, value: object) -> bool:
    present = document.get(key) or None
    return name_of(key) in default_rules.UNSAFE and value_rules.merged(key, present, str(value)) != present
