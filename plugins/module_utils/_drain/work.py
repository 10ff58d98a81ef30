"""The work that a node has. Each function gives what it has seen, or raises where it cannot tell."""

from __future__ import annotations

import os
import re
from collections.abc import Collection

from .._base.errors import GpufleetError
from .._slurm.api import daemons
from .._system import container_rules, containers, hardware, processes, sysfs
from .._system.own_names import ACCEPTANCE_FOLDER
from .._system.settings import SharedSettings
from .._system.situation import Situation
from .scheduler import Scheduler

_DRAINABLE = {"pbs_mom": "PBS", "sbatchd": "LSF", "sge_execd": "Grid Engine"}
_SCHEDULERS = {**_DRAINABLE, "condor_startd": "HTCondor"}
_KUBELETS = ("kubelet", "kubelite", "k3s", "k3s-server", "k3s-agent")


def undrainable(*, allows_kubelet: bool = False, shared: SharedSettings | None = None) -> str | None:
    """Say why a job could arrive at any moment, or be there unseen, for a role, which drains only in Slurm."""
    found = _beyond_reach(_SCHEDULERS, allows_kubelet=allows_kubelet)
    if not found and shared and shared.has_scheduler_commands:
        found = ["the scheduler behind gpufleet_scheduler_drain"]
    return _refusal(found) if found else None


def require_known_schedulers(shared: SharedSettings, situation: Situation) -> None:
    """Refuse a node under a scheduler for which a playbook has no commands, ours or the site's."""
    if shared.drained_by_site:
        return
    unknown = _SCHEDULERS.keys() - _DRAINABLE.keys()
    found = _beyond_reach(unknown, allows_kubelet=situation.manages_kubernetes)
    if found and not shared.has_scheduler_commands:
        raise GpufleetError(
            f"{_refusal(found)}. Or give your own commands for that scheduler, starting with gpufleet_scheduler_drain."
        )


def require_drainable(shared: SharedSettings, situation: Situation) -> None:
    """Refuse also a node whose scheduler gives no answer, before anything is drained."""
    require_known_schedulers(shared, situation)
    for scheduler in other_schedulers(shared):
        scheduler.absence()
        scheduler.jobs()


def other_schedulers(shared: SharedSettings) -> list[Scheduler]:
    """List the schedulers beside Slurm that a playbook drains here."""
    if shared.drained_by_site:
        return []
    from . import others  # late, since a node compiles what it imports

    return others.find(shared)


def _beyond_reach(names: Collection[str], *, allows_kubelet: bool) -> list[str]:
    """Name the schedulers of those daemons that run here, and any whose daemon is in a container."""
    sysfs.require_all_processes()
    found = [f"{_SCHEDULERS[name]} ({name})" for _unused, name in processes.called(*names)]
    if not allows_kubelet:
        found += [f"Kubernetes ({name})" for _unused, name in processes.called(*_KUBELETS)]
    for name, title in {"slurmd": "Slurm", **_DRAINABLE}.items():
        if name not in names and processes.in_containers(name):
            found.append(f"{title} (a {name} in a container)")
    return list(dict.fromkeys(found))


def _refusal(found: list[str]) -> str:
    return (
        f"{', '.join(found)} schedules this node, and this run cannot drain it there. Drain the node yourself, wait "
        "for its jobs, and set gpufleet_drained_by_site"
    )


def containers_in_the_way(*, every: bool) -> list[str]:
    """Name the containers with GPUs, or with `every` all. A pod without GPUs is left to a kubelet that runs."""
    sysfs.require_all_processes()
    has_kubelet = bool(processes.called(*_KUBELETS))
    running = containers.running()
    return [
        name for name, spec, _unused in running if spec is None or _counts(spec, every=every, has_kubelet=has_kubelet)
    ]


def _counts(spec: container_rules.Spec, *, every: bool, has_kubelet: bool) -> bool:
    if has_kubelet and container_rules.is_pod(spec):
        return container_rules.has_gpus(spec) and not container_rules.is_device_plugin(spec)
    return every or container_rules.has_gpus(spec)


def on_node(*, every: bool, pods_are_asked: bool = False) -> list[str]:
    """List the work, without asking a daemon. With `pods_are_asked`, their cluster has said which are in the way."""
    tests = ["the acceptance tests"] if os.path.isdir(sysfs.at(ACCEPTANCE_FOLDER)) else []
    return [*tests, *of_users(every=every, pods_are_asked=pods_are_asked)]


def of_users(*, every: bool, pods_are_asked: bool = False) -> list[str]:
    pods = set()
    if pods_are_asked:
        pods = {name for name, spec, _unused in containers.running() if spec and container_rules.is_pod(spec)}
    found = [f"job {job}" for job in daemons.local_jobs()]
    found += [f"Grid Engine job {job}" for job in _shepherded()]
    found += [f"container {name}" for name in containers_in_the_way(every=every) if name not in pods]
    return found or [f"program {name}" for name in hardware.gpu_users()]


def _shepherded() -> list[str]:
    """List Grid Engine's jobs by their shepherds, which outlive a sge_execd that was stopped softly."""
    titles = (" ".join(processes.arguments(folder)) for folder, _unused in processes.called("sge_shepherd"))
    return sorted({found[1] for title in titles if (found := re.match(r"sge_shepherd-(\d+)", title))})
