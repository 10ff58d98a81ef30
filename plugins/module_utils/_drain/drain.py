"""Taking a node out of service in Slurm, waiting for its work, and putting it back."""

from __future__ import annotations

import os
import re

from .._base import commands, printable
from .._base.errors import GpufleetError
from .._base.run import Run
from .._slurm.api import client, daemons, identity, running_rules
from .._system import systemd
from .._system.own_names import HEALTH_CHECK_UNIT
from .._system.platform import Platform
from .._system.settings import SharedSettings
from .._system.situation import Situation
from . import work

_ROUND_SECONDS, _RETURN_SECONDS, _GATE_SECONDS = 20, 120, 1800
_HEALTH = "gpufleet health: "


def _in_slurm() -> tuple[str, str] | None:
    """Give the node's name in Slurm and the path of slurm.conf, or None where it is not in Slurm."""
    runs = daemons.is_running(daemons.NODE) and not daemons.is_unconfigured()
    if not (runs or daemons.program("slurmd")):
        return None
    if not (os.path.exists(daemons.nodes_config()) or daemons.has_config_server()):
        if runs:
            raise GpufleetError(
                f"slurmd runs, and its file {daemons.config_path(daemons.NODE)} is not there, so this node cannot be "
                "drained and its jobs are not known. Put the file back, or stop slurmd."
            )
        return None
    identity.require_one_node()
    name, main = identity.node()
    if runs or name in main.nodes:
        return name, main.path
    if not daemons.has_config_server():
        return None
    # Its files come only with slurmd, so the controller has to say whether it knows this node.
    name = name if "-N" in daemons.flags(daemons.NODE) else identity.name_by_controller(main.path)
    return (name, main.path) if name in client.nodes(main.path) else None


def drain(run: Run, purpose: str, why: str) -> None:
    """Drain the node. A reason that someone else has given stays, and so says that it is not ours to resume."""
    if not (place := _in_slurm()):
        return
    name, config = place
    node = client.node(config, name)
    reason, is_drained = node.get("Reason", ""), "DRAIN" in node["State"]
    ours = f"gpufleet {purpose}: "
    wanted = ours + printable.line(why, 200).replace('"', "'")
    # The health check's is taken over, or that would resume the node part of the way. It is kept, to be handed back.
    if earlier := _health_reason(reason):
        wanted += f" | {earlier}"
    if reason and not reason.startswith((ours, _HEALTH)) and (is_drained or not reason.startswith("Not responding")):
        if not is_drained and run.act(
            f"drain {name} in Slurm, keeping its reason", interrupts=True
        ):  # or it could return by itself
            run.warnings.append(f"{name} was out of service for another reason, and stays drained until you resume it.")
            _update(config, name, "State=DRAIN", f"Reason={running_rules.reason_of(node)}")
        return
    if not (is_drained and reason.startswith(wanted)) and run.act(f"drain {name} in Slurm ({wanted})", interrupts=True):
        _update(config, name, "State=DRAIN", f"Reason={wanted}")


def resume(run: Run, purpose: str, *, ran_slurmd: bool = False) -> None:
    """Put the node back into service, if its drain is the one that we made for `purpose`."""
    if not (place := _in_slurm()):
        if ran_slurmd:
            raise GpufleetError(
                f"slurmd ran here before, and now {daemons.nodes_config()} is missing or lacks this node, so it cannot "
                "return to Slurm. See `journalctl -u slurmd` and the mounts, and run again."
            )
        return
    name, config = place
    reason = running_rules.reason_of(client.node(config, name))
    if not reason.startswith(f"gpufleet {purpose}: "):
        return
    if not daemons.is_running(daemons.NODE):
        if not (ran_slurmd or daemons.is_waiting(daemons.NODE)):
            run.pending.append(f"{name} stays drained, since its slurmd is stopped. Start that, and resume the node.")
            return
        if run.act(f"start {daemons.NODE.name}"):  # it gives up at a boot that has no working driver
            daemons.NODE.require("start", _GATE_SECONDS)
    if (earlier := _health_reason(reason)) and os.path.exists(f"/etc/systemd/system/{HEALTH_CHECK_UNIT}"):
        if run.act(f"hand {name} back to the health check, which had drained it"):
            _update(config, name, "State=DRAIN", f"Reason={earlier}")
            systemd.Unit(HEALTH_CHECK_UNIT).control("start")
    elif run.act(f"resume {name} in Slurm"):
        _bring_into_service(config, name, reason)


def _health_reason(reason: str) -> str:
    """Find the health check's part of a reason, without the user and time that Slurm adds."""
    found = re.search(rf"(?:^| \| )({_HEALTH}.*?)(?: \[[^\[\]]*\])?$", reason)
    return found[1] if found else ""


def _bring_into_service(config: str, name: str, drain_reason: str) -> None:
    """Resume the node and wait until it takes jobs, since the next batch must not be drained before that."""

    def has_answered() -> bool:
        node = client.node(config, name)
        # A slurmd that reports only now, after our reboot, is taken for a crash.
        if "unexpectedly rebooted" in node.get("Reason", ""):
            _update(config, name, "State=RESUME")
            return False
        return running_rules.is_responding(node)

    _update(config, name, "State=RESUME")
    if commands.wait_until(has_answered, _RETURN_SECONDS, 0.3) and daemons.is_running(daemons.NODE):
        node = client.node(config, name)
        if not (running_rules.is_out_by_slurm(node) or "INVALID" in node["State"]):
            return
    node = client.node(config, name)
    _update(config, name, "State=DRAIN", f"Reason={drain_reason}")
    raise GpufleetError(
        f"{name} did not come into service, and is drained again. Slurm had it as {node['State']}"
        f"{': ' if 'Reason' in node else ''}{running_rules.reason_of(node)}. See `journalctl -u slurmd`, and run again."
    )


def _update(config: str, name: str, *arguments: str) -> None:
    client.require(config, "scontrol", "update", f"NodeName={name}", *arguments)


def jobs() -> list[str]:
    if not (place := _in_slurm()):
        return []
    name, config = place
    states = "--states=running,completing,suspended,configuring,stopped"
    return client.require(config, "squeue", "--noheader", "--all", "--format=%A", states, f"--nodelist={name}").split()


def in_the_way(shared: SharedSettings, situation: Situation, *, every: bool) -> list[str]:
    """List the node's work. `every` counts containers without GPUs too, as for a reboot."""
    work.require_drainable(shared, situation)
    allocated = [f"job {job}" for job in jobs()]
    return list(dict.fromkeys([*allocated, *work.on_node(every=every, pods_are_asked=situation.manages_kubernetes)]))


def obstacle(platform: Platform, *, every: bool, is_drained_by_us: bool = False) -> str | None:
    """Say why a role may not disturb the node. A role drains nothing, and asks no cluster of Kubernetes."""
    try:
        found = in_the_way(platform.settings, platform.situation if is_drained_by_us else Situation(), every=every)
    except GpufleetError as error:
        return str(error).rstrip(".")
    names = [one.removeprefix("program ") for one in found[:5]]
    return f"the node is in use by {', '.join(names)}" if names else None


def wait(
    run: Run, shared: SharedSettings, situation: Situation, *, every: bool, kill: bool, seconds: int
) -> dict[str, list[str]]:
    """Wait one round for the node's work to end, so that the controller can show progress."""

    def left() -> list[str]:
        return in_the_way(shared, situation, every=every)

    if kill and not run.check_mode:
        _kill(run, left())
    commands.wait_until(lambda: not left(), min(seconds, _ROUND_SECONDS), 1)
    return {"work": left()}


def _kill(run: Run, found: list[str]) -> None:
    place, running = _in_slurm(), jobs()
    if place and running and run.act(f"cancel the jobs {', '.join(running)}", interrupts=True):
        client.require(place[1], "scancel", *running)
    for name in (one.removeprefix("container ") for one in found if one.startswith("container ")):
        run.act(f"stop the container {name}", interrupts=True)
        is_stopped = any(commands.run([engine, "stop", name], 120).ok for engine in ("docker", "podman"))
        if not is_stopped and name in work.containers_in_the_way(every=True):
            raise GpufleetError(
                f"Neither root's Docker nor its Podman can stop the container {name}. Stop it yourself."
            )
