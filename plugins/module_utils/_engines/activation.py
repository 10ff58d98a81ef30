"""Decides and describes the starts and restarts of any engine, and checks the runtime that it would get."""

from __future__ import annotations

import os

from .._base import commands
from .._base.errors import GpufleetError
from .._base.run import Activation, Run
from .._system import systemd

_HARMLESS_FOLLOWERS = ("kubelet.service",)  # pods outlive it
_ALLOW_STOP = "set gpufleet_allow_container_stop (in a module, allow_container_stop)"


def possible_activation(run: Run, asked: Activation | None, root: str, path: str) -> Activation | None:
    if asked and not (root == "/" and systemd.is_running()):
        run.warnings.append(
            f"The option activate was ignored, since no running systemd belongs to {path}. The change takes effect "
            "when the engine next starts."
        )
        return None
    return asked


def should_start(run: Run, unit: systemd.Unit, state: systemd.State, *, file_changed: bool) -> bool:
    """Say whether to start a service that is not running. One that was stopped on purpose stays so."""
    if state.activity in ("failed", "activating"):
        return run.act(f"start {unit.name}, which has failed")
    if state.exists and file_changed:
        run.pending.append(
            f"applying the change. {unit.name} is stopped, and takes the change when it is next started."
        )
    return False


def follower_hazard(unit: systemd.Unit) -> str | None:
    """Name the services to which a restart would spread: those that require this unit, and in turn theirs."""
    seen = {unit.name}
    pending = list(unit.state().dependants)
    services = []
    while pending:
        name = pending.pop()
        if name not in seen and (state := systemd.Unit(name, user=unit.user).state()).active:
            pending += state.dependants
            if name.endswith(".service") and name not in _HARMLESS_FOLLOWERS:
                services.append(name)
        seen.add(name)
    return f"systemd would restart {', '.join(sorted(services))} with it" if services else None


def restart_action(unit: systemd.Unit, reasons: str, hazard: str | None, *, busy: bool = True) -> str:
    harmless = "keeping its containers alive" if busy else "which is idle"
    effect = f"interrupting work ({hazard})" if hazard else harmless
    return f"restart {unit.name}, {effect}, for {reasons}"


def postpone_restart(run: Run, unit: systemd.Unit, reasons: str, hazard: str) -> None:
    run.postpone(
        f"restarting {unit.name} for {reasons}, which would interrupt work: {hazard}. Run again once that is no "
        f"longer so, or {_ALLOW_STOP}.",
        cure=f"restart {unit.name}",
    )


def runtime_in_use(users: str) -> GpufleetError:
    return GpufleetError(
        f"The runtime to remove is in use by {users}, so nothing was written. Run again once that work has ended, or "
        f"{_ALLOW_STOP}."
    )


def check_program(run: Run, program: str, path: str, *, live: bool) -> None:
    """Refuse a runtime that is missing or rejects its settings. Engines accept one, and then start no container."""
    if not commands.which(program):
        missing = f"{program} is not installed, so no container would start. Install the container toolkit first."
        message = None if run.toolkit_coming else f"{path}: {missing}"
    else:
        message = _rejection(run, program)
    if message and live and not run.check_mode:
        raise GpufleetError(message)
    if message:
        run.warnings.append(message)


def _rejection(run: Run, program: str) -> str | None:
    from .._toolkit.api import nvidia_runtime, toolkit_rules  # late, since they bring the TOML editor

    own = commands.which(nvidia_runtime.PROGRAM)
    if not own or not os.path.samefile(own, commands.which(program) or program):
        return None  # a site's wrapper and the snap's runtime have settings of their own
    planned = run.written.get(toolkit_rules.CONFIG_PATH)
    if not (complaint := nvidia_runtime.complaint(planned.decode() if planned else None)):
        return None
    if toolkit_rules.lacks_runc(complaint):
        if run.check_mode and not any(map(commands.which, ("dockerd", "containerd", "crio"))):
            return None  # it comes with the engine
        return (
            f"{toolkit_rules.CONFIG_PATH}: NVIDIA's runtime finds no runc or crun, and so would start no container. "
            "Add the path of the engine's own runc or crun to runtimes in that file, or in "
            "nvidia_container_toolkit_settings."
        )
    return (
        f"{toolkit_rules.CONFIG_PATH}: NVIDIA's runtime rejects this file, and so would start no container, with or "
        f"without GPUs. Correct it there, or in nvidia_container_toolkit_settings: {complaint}"
    )
