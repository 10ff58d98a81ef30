"""The work that a node has. Each function gives what it has seen, or raises where it cannot tell."""

from __future__ import annotations

from .._base.errors import GpufleetError
from .._slurm.api import daemons
from .._system import container_rules, containers, hardware, processes, sysfs
from .._system.settings import SharedSettings
from .._system.situation import Situation

_SCHEDULERS = {
    "pbs_mom": "PBS",
    "sbatchd": "LSF",
    "sge_execd": "Grid Engine",
    "condor_startd": "HTCondor",
}
_KUBELETS = ("kubelet", "kubelite", "k3s", "k3s-server", "k3s-agent")


def undrainable(*, allows_kubelet: bool = False) -> str | None:
    """Say why a job could arrive at any moment, or be there unseen."""
    sysfs.require_all_processes()
    found = [f"{_SCHEDULERS[name]} ({name})" for _unused, name in processes.called(*_SCHEDULERS)]
    if not allows_kubelet:
        found += [f"Kubernetes ({name})" for _unused, name in processes.called(*_KUBELETS)]
    if processes.in_containers("slurmd"):
        found.append("Slurm (a slurmd in a container)")
    if not found:
        return None
    return (
        f"{', '.join(dict.fromkeys(found))} schedules this node, and this run cannot drain it there. "
        "Do that yourself, wait for its jobs, and set gpufleet_drained_by_site"
    )


def require_drainable(shared: SharedSettings, situation: Situation) -> None:
    if not shared.drained_by_site and (reason := undrainable(allows_kubelet=situation.manages_kubernetes)):
        raise GpufleetError(f"{reason}.")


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
    pods = set()
    if pods_are_asked:
        pods = {name for name, spec, _unused in containers.running() if spec and container_rules.is_pod(spec)}
    found = [f"job {job}" for job in daemons.local_jobs()]
    found += [f"container {name}" for name in containers_in_the_way(every=every) if name not in pods]
    return found or [f"program {name}" for name in hardware.gpu_users()]
