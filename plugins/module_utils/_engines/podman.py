"""Gives Podman the CDI spec, from which it takes GPUs. It needs no runtime of ours."""

from __future__ import annotations

import os

from .._base import commands, versions
from .._base.errors import GpufleetError
from .._base.run import Activation, Run
from .._system import engine_programs, facts
from .._toolkit.api import cdi
from .activation import possible_activation
from .request_rules import RuntimeRequest

_FIRST_USABLE = (4, 1)
_OLD_HOOK = "/usr/share/containers/oci/hooks.d/oci-nvidia-hook.json"


def fault(version: str | None) -> str | None:
    if () < versions.parse(version) < _FIRST_USABLE:
        return f"Podman {version} is too old for NVIDIA's CDI spec. Upgrade to 4.1 or newer."
    return None


def warn_of_hook(run: Run) -> None:
    if os.path.exists(_OLD_HOOK):
        run.warnings.append(f"{_OLD_HOOK} injects GPUs the old way, which conflicts with CDI. Remove it.")


def edit(run: Run, root: str, request: RuntimeRequest, activation: Activation | None) -> None:
    if request.default or request.cdi is False:
        raise GpufleetError("Podman gets GPUs through CDI alone. Leave the options default and cdi out.")
    activation = possible_activation(run, activation, root, root)
    if root != "/":
        run.warnings.append("Podman needs no setting in an image: the CDI spec is generated at boot.")
        return
    program = commands.which("nvidia-ctk")
    if not request.present:
        run.warnings.append("Podman keeps finding the CDI spec, which all engines share, until the toolkit is removed.")
        others = {name: engine for name, engine in engine_programs.installed().items() if name != "podman"}
        cdi.drop_old_spec_flag(run, others, regenerate=bool(activation and program))
        return
    gathered = facts.gather()
    podman = gathered["engines"].get("podman")
    if podman and (problem := fault(podman["version"])):
        raise GpufleetError(problem)
    if not program:
        raise GpufleetError(
            "nvidia-ctk is not installed, and Podman needs its CDI spec. Install the container toolkit first."
        )
    warn_of_hook(run)
    cdi.ensure(run, versions.parse(engine_programs.version_of(program)), gathered, refresh=bool(activation))
