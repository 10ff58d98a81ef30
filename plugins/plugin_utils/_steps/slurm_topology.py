"""The step of the role slurm_gpu that asks all nodes, in the play or not, for their places, and reads the fabric."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

from ...module_utils._base import shapes
from ...module_utils._base.errors import GpufleetError
from ...module_utils._cabling.api import fabric_rules
from ...module_utils._cabling.api import survey_rules as fabric_survey
from ...module_utils._slurm.cluster import survey_rules
from ...module_utils._slurm.cluster.draft_rules import listed
from ...module_utils._slurm.cluster.survey_rules import Sighting, Survey
from ...module_utils._slurm.settings import HostSettings
from ...module_utils._system.settings import SharedSettings
from .. import _declarations, _notes, _other_hosts
from .._other_hosts import Variables
from .._step_action import Result, StepAction
from . import slurm, slurm_cluster

ROLE = slurm.ROLE


def survey(step: StepAction, source: str) -> Result:
    """Leave the survey among the notes, for the plan. `source` is the cluster's slurm_gpu_topology."""
    discovers = source == "discover"
    variables = {name: Variables(step, name) for name in step.variables["groups"].get("slurm_nodes", [])}
    hosts = {name: _from_inventory(name, own) for name, own in variables.items()}
    rails = {name: _read(SharedSettings, "gpufleet_rails", own).rails for name, own in variables.items() if discovers}
    in_play = set(step.variable("ansible_play_batch"))
    pythons = {name: _notes.load(name).python for name in hosts}

    def look(there: StepAction) -> Result:
        arguments = {"host": there.host, "rails": rails.get(there.host, []), "needs_name": there.host not in in_play}
        return there.call("_slurm.cluster.survey.look", {**arguments, "discovers": discovers})

    asked = [name for name, one in hosts.items() if discovers or (one.switches and name not in in_play)]
    notices, silent = [], {}
    for name, result in sorted(_on_hosts(step, asked, pythons, look).items()):
        if "sighting" not in result:
            silent[name] = _cause(result)
            continue
        own, told = hosts[name], shapes.load(Sighting, result["sighting"])
        hosts[name] = replace(
            told, address=own.address, switches=own.switches, ports=[] if own.switches else told.ports
        )
        notices += [f"{name}: {line}" for line in result.get("digest", {}).get("notices", ())]
    if silent and discovers:
        first = next(iter(silent))
        notices.append(
            f"{listed(list(silent))} could not be asked, and keeps its place in Slurm's topology. {first}: "
            f"{silent[first]}"
        )
    found, doubts = _with_fabric(step, hosts, pythons)
    _notes.store(_notes.path(slurm_cluster.SURVEY), shapes.as_data(found))
    return {"changed": False, "digest": {"notices": [*notices, *doubts]}}


def _read(kind: type[_declarations.SomeSettings], name: str, variables: Variables) -> _declarations.SomeSettings:
    try:
        return _declarations.read(kind, variables.raw.keys() & {name}, variables.get)
    except GpufleetError as error:
        raise GpufleetError(f"{name} of {variables.host.name} is wrong. {error}") from error


def _from_inventory(name: str, variables: Variables) -> Sighting:
    switches = survey_rules.switches_in(_read(HostSettings, "slurm_gpu_switch", variables).switch, name)
    return Sighting(address=str(variables.get("ansible_host", "")), switches=switches)


def _with_fabric(step: StepAction, hosts: dict[str, Sighting], pythons: dict[str, str]) -> tuple[Survey, list[str]]:
    readers_first = sorted(hosts.values(), key=lambda one: not one.can_read)
    if not (ports := [port for one in readers_first for port in one.ports]):
        return Survey(hosts), []
    if not any(one.can_read and one.ports for one in hosts.values()):
        is_coming = step.check_mode and any("gpu_fabric" in _notes.load(name).progress.changed for name in hosts)
        remedy = "Install infiniband-diags on one, or set gpufleet_fabric: true."
        if is_coming:
            remedy = "The real run reads the fabric once gpu_fabric has installed it, which a preview cannot."
        return Survey(hosts, problems=[f"No node on InfiniBand has ibnetdiscover. {remedy}"]), []

    def read(host: str, arguments: dict[str, Any]) -> Mapping[str, Any]:
        result = _on_hosts(step, [host], pythons, lambda there: there.call("_cabling.discovery.discover", arguments))
        if "fabric" not in result[host]:
            raise GpufleetError(_cause(result[host]))
        return result[host]

    found = fabric_survey.survey(ports, read)
    return Survey(hosts, "" if found.problems else fabric_rules.packed(found.fabric), found.problems), found.doubts


def _on_hosts(
    step: StepAction, names: Collection[str], pythons: dict[str, str], work: Callable[[StepAction], Result]
) -> dict[str, Result]:
    """Do `work` on each host, and note its Python. The task's own host keeps its connection, which may be local."""
    results = _other_hosts.run(step, {name: pythons[name] for name in names if name != step.host}, work)
    pythons |= {name: result["python"] for name, result in results.items() if "python" in result}
    return {**results, step.host: work(step)} if step.host in names else results


def _cause(result: Result) -> str:
    return str(result.get("unreached") or result.get("msg"))
