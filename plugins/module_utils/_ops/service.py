"""Taking a node out of service in Slurm, the work that it still has, and putting it back."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any

from .._errors import GpufleetError
from .._formats import printable
from .._host import commands, containers, hardware, slurm, slurm_client, systemd
from .._rules import health_units, toolkit
from . import slurm_identity
from .run import Run

_ROUND_SECONDS = 20
_HEALTH = "gpufleet health: "


def _in_slurm() -> tuple[str, str] | None:
    """The node's name, and slurm.conf."""
    if not (slurm.program("slurmd") and (os.path.exists(slurm.nodes_config()) or slurm.has_config_server())):
        return None
    name, main = slurm_identity.node()
    return (name, main.path) if name in main.nodes or commands.is_running("slurmd") else None


def drain(run: Run, options: Mapping[str, Any]) -> None:
    """A reason that someone else has given stays, and so says that the node is not ours to resume."""
    if not (place := _in_slurm()):
        return
    (name, config), ours = place, f"gpufleet {options['purpose']}: "
    node, wanted = slurm_client.node(config, name), ours + printable.line(options["reason"], 200).replace('"', "'")
    reason, is_drained = node.get("Reason", ""), "DRAIN" in node["State"]
    # The health check's is taken over, or that would resume the node part of the way. It is kept, to be handed back.
    wanted += f" | {earlier}" if (earlier := _health_reason(reason)) else ""
    if reason and not reason.startswith((ours, _HEALTH)) and (is_drained or not reason.startswith("Not responding")):
        return
    if not (is_drained and reason.startswith(wanted)) and run.act(f"drain {name} in Slurm ({wanted})"):
        slurm_client.require(config, "scontrol", "update", f"NodeName={name}", "State=DRAIN", f"Reason={wanted}")


def resume(run: Run, options: Mapping[str, Any]) -> None:
    if not (place := _in_slurm()):
        return
    name, config = place
    reason, check = slurm_client.node(config, name).get("Reason", ""), systemd.Unit(health_units.CHECK)
    if not reason.startswith(f"gpufleet {options['purpose']}: "):
        return
    if (earlier := _health_reason(reason)) and os.path.exists(f"/etc/systemd/system/{check.name}"):
        if run.act(f"hand {name} back to the health check, which had drained it"):
            slurm_client.require(config, "scontrol", "update", f"NodeName={name}", "State=DRAIN", f"Reason={earlier}")
            check.control("start")
    elif run.act(f"resume {name} in Slurm"):
        _bring_into_service(config, name)
        # A slurmd that reports only now, after our reboot, is taken for a crash.
        if "unexpectedly rebooted" in slurm_client.node(config, name).get("Reason", ""):
            _bring_into_service(config, name)


def _health_reason(reason: str) -> str:
    """Without the user and time that Slurm adds."""
    found = re.search(rf"(?:^| \| )({_HEALTH}.*?)(?: \[[^\[\]]*\])?$", reason)
    return found[1] if found else ""


def _bring_into_service(config: str, name: str) -> None:
    """The next batch must not be drained while this node still takes no jobs."""
    slurm_client.require(config, "scontrol", "update", f"NodeName={name}", "State=RESUME")
    commands.wait_until(lambda: "NOT_RESPONDING" not in slurm_client.node(config, name)["State"], 60, 0.3)


def jobs() -> list[str]:
    if not (place := _in_slurm()):
        return []
    name, config = place
    states = "--states=running,completing,suspended,configuring,stopped"
    return slurm_client.require(
        config, "squeue", "--noheader", "--all", "--format=%A", states, f"--nodelist={name}"
    ).split()


def _containers(every: bool) -> list[str]:
    """Pods are asked of their cluster, which knows those that belong to the node itself."""
    specs = containers.running_specs()
    return [name for name, spec in specs if not toolkit.is_pod(spec) and (every or toolkit.has_gpus(spec))]


def work(every: bool) -> list[str]:
    """`every` counts containers without GPUs too, as for a reboot."""
    found = [f"job {job}" for job in jobs()] + [f"container {name}" for name in _containers(every)]
    return found or [f"program {name}" for name in hardware.gpu_users()]


def wait(run: Run, options: Mapping[str, Any]) -> dict[str, Any]:
    """One round, so that the controller can show progress."""
    if options["kill"] and not run.check_mode:
        _kill(run, options["every"])
    commands.wait_until(lambda: not work(options["every"]), min(options["seconds"], _ROUND_SECONDS), 1)
    return {"work": work(options["every"])}


def _kill(run: Run, every: bool) -> None:
    if (place := _in_slurm()) and (running := jobs()) and run.act(f"cancel the jobs {', '.join(running)}"):
        slurm_client.require(place[1], "scancel", *running)
    for name in _containers(every):
        run.act(f"stop the container {name}")
        if not any(commands.run([engine, "stop", name], 120).ok for engine in ("docker", "podman")):
            raise GpufleetError(f"Neither Docker nor Podman can stop the container {name}. Stop it yourself.")
