"""The steps of the role pyxis. plugstack.conf is the cluster's, so the hosts agree before any of them lists Pyxis."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ...module_utils._base.errors import GpufleetError
from ...module_utils._pyxis import pyxis_rules
from ...module_utils._pyxis.settings import PyxisSettings
from ...module_utils._slurm.settings import HostSettings, SourceSettings
from .._step_action import Result, StepAction, skipped
from . import slurm

ROLE = "pyxis"
_GUARD = Path(__file__).resolve().parents[3] / "roles/pyxis/files/guard.c"


def look(step: StepAction) -> Result:
    arguments = pyxis_rules.arguments(step.read(PyxisSettings))  # a wrong variable is refused before any change
    if not step.notes.python:
        return skipped(slurm.NO_PYTHON)
    result = step.call("_pyxis.role.look", _request(step))
    controller = _controller(step)
    is_controller = step.host == controller if controller else result.get("runs_slurmctld", False)
    return {**result, "is_controller": is_controller, "arguments": arguments}


def agree(step: StepAction) -> Result:
    """Find the controller among the play's hosts, and one that has a Pyxis of the site's."""
    looked = {name: _result(step, name, "looked") for name in step.variable("ansible_play_batch")}
    controller = next((name for name, one in looked.items() if one.get("is_controller")), "")
    owner = next((name for name, one in looked.items() if one.get("has_own")), "")
    return {"changed": False, "controller": controller, "owner": owner}


def build(step: StepAction) -> Result:
    looked, agreed = step.variables["__pyxis_looked"], step.variables["__pyxis_agreed"]
    if looked.get("awaits_slurm"):
        if agreed["owner"]:
            return skipped("the site has a Pyxis of its own")
        return step.call("_pyxis.role.try_source", _request(step))
    if step.in_image:
        return step.call("_pyxis.role.make", _request(step))
    if agreed["owner"] and not looked["has_ours"]:  # our line would be copied to that host, beside the site's
        return {
            "changed": False,
            "pending": [
                f"installing Pyxis, since {agreed['owner']} has one of the site's own. Install the site's Pyxis here "
                "too, or set pyxis_take_over for all hosts."
            ],
        }
    controller = agreed["controller"]
    if controller and (common := _result(step, controller, "looked")["arguments"]) != looked["arguments"]:
        raise GpufleetError(
            f"pyxis_arguments gives {looked['arguments']} here, and {common} on {controller}. The arguments go into "
            "the cluster's plugstack.conf, so give all hosts the same."
        )
    return step.call("_pyxis.role.make", _request(step))


def enlist(step: StepAction) -> Result:
    served = "" if step.in_image else step.variables["__pyxis_agreed"]["controller"]
    has_it = False
    if served and served != step.host:
        if _result(step, served, "first").get("awaits_nodes"):
            return skipped("Slurm's controller waits until all nodes have Pyxis")
        looked = _result(step, served, "looked")
        was_settled = bool(looked.get("has_ours") and not looked["has_work"])
        has_it = _result(step, served, "first").get("is_listed", was_settled)
    is_member = bool({"slurm_nodes", "slurm_controllers"} & {*step.variables["group_names"]})
    awaits = _controller(step) if is_member and not has_it and served != step.host else ""
    arguments = {
        "awaits": awaits,
        "controller_has_it": has_it,
        "served": _with_build(step) if served == step.host else [],
    }
    return step.call("_pyxis.role.enlist", {**_request(step), **arguments})


def _with_build(step: StepAction) -> list[str]:
    names = []
    for host in step.variable("ansible_play_batch"):
        looked = _result(step, host, "looked")
        if "host_name" in looked and (not looked["has_work"] or _result(step, host, "built").get("is_built")):
            names += [host, looked["host_name"]]
    return names


def prune(step: StepAction) -> Result:
    if not step.notes.python:
        return skipped(slurm.NO_PYTHON)
    return step.call("_pyxis.removal.prune", {"config": step.read(HostSettings).config_path})


def _controller(step: StepAction) -> str:
    return "" if step.in_image else slurm.controller_name(step)


def _result(step: StepAction, host: str, name: str) -> dict[str, Any]:
    return dict(step.variables["hostvars"][host].get(f"__pyxis_{name}", {}))


def _request(step: StepAction) -> dict[str, Any]:
    packages = slurm.checked_source(step.read(SourceSettings)).packages
    request = {"settings": step.read(PyxisSettings), "guard": _GUARD.read_text(encoding="utf-8")}
    request |= {"headers": packages.get("headers") or [], "config": step.read(HostSettings).config_path}
    return {"request": request}
