"""The slurm_gpu role's steps on the controller, once there is a plan: commit, apply and verify."""

from __future__ import annotations

import os
import shutil
import time
from collections.abc import Mapping
from typing import Any

from .._errors import GpufleetError
from .._formats.slurm_document import Document
from .._host import commands, files, slurm, state_file
from .._rules import gres, slurm_drift
from .._rules.slurm_draft import listed
from . import slurm_copies, slurm_host, slurm_member
from .config_file import write_binary
from .run import Run

# `digests` tell a node's old copy from one that the site has edited. The rest lets a run finish one that died.
_STATE = f"{state_file.DIRECTORY}/slurm.json"
_FIELDS = {"digests": list, "unapplied": str, "in_service": list}
_KEPT_DIGESTS, _SECONDS = 1000, 90
_UNLISTED: Mapping[str, str] = {"State": "UNKNOWN to slurmctld, which has stopped or cannot resolve the name"}


def load_state() -> dict[str, Any]:
    return state_file.load(_STATE, 1, _FIELDS) or {name: kind() for name, kind in _FIELDS.items()}


def commit(run: Run, options: Mapping[str, Any]) -> None:
    plan, config = options["plan"], slurm_host.config_path(options["cluster"], is_controller=True)
    if any(slurm_copies.read(slurm_copies.path_of(name, config)) != text for name, text in plan["before"].items()):
        raise GpufleetError(f"{config} or a file beside it was edited during the run, so none was changed. Run again.")
    if plan["needs_idle"] and slurm.job_count(config):
        raise GpufleetError("A job arrived during the run, so none of Slurm's files was changed. Run again.")
    state = load_state()
    in_service = (
        [name for name, node in slurm.nodes(config).items() if "Reason" not in node] if plan["activation"] else []
    )
    in_service += [node["name"] for node in plan["nodes"].values() if node["is_new"]]
    _save_state(run, plan["known"][-_KEPT_DIGESTS:], plan["activation"], sorted({*state["in_service"], *in_service}))
    slurm_member.save(run, plan["texts"], config)
    if (
        not plan["key"]["digest"]
        and plan["key"]["kind"] == "auth/munge"
        and not (run.check_mode and not slurm.version())
    ):
        write_binary(run, plan["key"]["path"], os.urandom(1024), f"create {plan['key']['path']}", mode=0o400)
        if not run.check_mode:
            shutil.chown(plan["key"]["path"], "munge", "munge")
    if plan["is_new"] and not run.check_mode:
        main = Document(config, slurm_copies.read)
        files.make_directory(folder := main.get("StateSaveLocation", "/var/spool"))
        if not files.names_in(folder):
            shutil.chown(folder, main.get("SlurmUser", "root"))


def apply(run: Run, options: Mapping[str, Any]) -> None:
    plan, config = options["plan"], slurm_host.config_path(options["cluster"], is_controller=True)
    unit, since = slurm.CONTROLLER, time.time()
    if plan["is_new"] or slurm_host.is_waiting(unit):
        verb = "start"
    elif not plan["activation"]:
        return
    elif not commands.is_running("slurmctld"):
        run.pending.append("slurmctld is stopped, and takes the change when it is next started.")
        return
    else:
        verb = plan["activation"]
    if not run.act("reconfigure Slurm, keeping its jobs" if verb == "reconfigure" else f"{verb} {unit.name}"):
        return
    partitions = slurm.partitions(config) if slurm.answers(config) else {}  # not after a change of port
    if verb == "reconfigure":
        result = slurm.run(config, "scontrol", "reconfigure", timeout=300)
        worked, said = result.ok, result.tail(3)
    else:
        worked, said = unit.control(verb), ""
    if not (
        worked
        and commands.wait_until(lambda: slurm.answers(config) or not commands.is_running("slurmctld"), _SECONDS, 0.2)
        and slurm.answers(config)
    ):
        raise GpufleetError(f"slurmctld does not take the new files. {said}\n{unit.log(since)}")
    asked = ["OverSubscribe"] * bool(options["cluster"]["oversubscribe"])
    for name, pairs in slurm_drift.undone(partitions, slurm.partitions(config), asked).items():
        if not slurm.run(config, "scontrol", "update", f"PartitionName={name}", *pairs).ok:
            run.pending.append(f"the partition {name} had {' '.join(pairs)} from scontrol. Set that again.")


def recover(run: Run, options: Mapping[str, Any]) -> None:
    """Where the controller did not take the files."""
    slurm_member.put_back(run, options["plan"], slurm_host.config_path(options["cluster"], is_controller=True))
    _save_state(run, load_state()["digests"], "", [])
    if (
        not options["plan"]["is_new"]
        and not commands.is_running("slurmctld")
        and run.act(f"start {slurm.CONTROLLER.name}")
    ):
        slurm.CONTROLLER.require("start")
    raise GpufleetError(f"The earlier files were restored, because {options['failure']}")


def verify(run: Run, options: Mapping[str, Any]) -> None:
    """The controller drains a node that reports before it has its new GPUs. Only those are resumed."""
    plan, config = options["plan"], slurm_host.config_path(options["cluster"], is_controller=True)
    if run.check_mode or not slurm.answers(config):
        return
    state, in_play = load_state(), set(options["inventory"])
    expected = {node["name"]: node for host, node in plan["nodes"].items() if host in in_play and node["will_run"]}
    watched = [name for name in state["in_service"] if name in expected]
    faults: dict[str, str] = {}

    def has_settled() -> bool:
        nodes = dict.fromkeys(watched, _UNLISTED) | slurm.nodes(config)
        drained = [
            n for n in watched if nodes[n].get("Reason", "").startswith("gres/") and "INVALID" not in nodes[n]["State"]
        ]
        if drained and run.act(f"resume {listed(drained)}"):
            slurm.require(config, "scontrol", "update", f"NodeName={','.join(drained)}", "State=RESUME")
        faults.clear()
        faults.update({name: fault for name in watched if (fault := _fault(nodes[name], expected[name]["gpus"]))})
        return not faults

    if not commands.wait_until(has_settled, _SECONDS, 0.3):
        name = next(iter(faults))
        raise GpufleetError(
            f"Slurm has the new files, but {listed(list(faults))} did not come into service. {name}: {faults[name]}. "
            "See `journalctl -u slurmd` there."
        )
    _save_state(run, state["digests"], "", [])


def _fault(node: Mapping[str, str], gpus: int) -> str | None:
    if (
        "Reason" in node
        and not node["Reason"].startswith(("gres/", "Low ", "Not responding"))
        and "INVALID" not in node["State"]
    ):
        return None  # someone else has drained it meanwhile
    if "Reason" in node or any(word in node["State"] for word in ("UNKNOWN", "NOT_RESPONDING", "INVALID", "*")):
        return f"{node['State']} {node.get('Reason', '')}".strip()
    return None if gres.gpu_count(node["Gres"]) == gpus else f"it has Gres={node['Gres']}"


def _save_state(run: Run, digests: list[str], unapplied: str, in_service: list[str]) -> None:
    if not run.check_mode:
        files.make_directory(state_file.DIRECTORY)
        content = {"digests": digests, "unapplied": unapplied, "in_service": in_service}
        files.replace(_STATE, state_file.dumps(1, content).encode())
