"""Hands a request for the nvidia runtime to the engine that it is for."""

from __future__ import annotations

from functools import partial

from .._base.errors import GpufleetError
from .._base.run import Activation, Run
from .._system import systemd
from . import podman
from .cri import containerd, crio, rancher
from .docker import daemon_json, installation
from .request_rules import RuntimeRequest


def edit(
    run: Run,
    engine: str,
    request: RuntimeRequest,
    activation: Activation | None = None,
    path: str | None = None,
    root: str = "/",
    user: str | None = None,
) -> None:
    if user and engine != "docker":
        raise GpufleetError("The option user is for rootless Docker only. Leave it out.")
    if path and engine in ("podman", "k3s", "rke2"):
        raise GpufleetError(f"The option path does not apply to {engine}. Leave path out.")
    if engine == "containerd" and not path and (embedded := rancher.installed(root)):
        if systemd.command_line(containerd.UNIT, root):
            run.warnings.append(
                f"{embedded[0]} has a containerd of its own. To configure that, use engine {embedded[0]}."
            )
        else:
            engine = embedded[0]

    if engine == "docker":
        work = partial(daemon_json.edit_runtime, request=request, activation=activation)
        installation.work_on(run, path, root, user, work)
    elif engine == "containerd":
        containerd.edit(run, containerd.Containerd(path, root), request, activation)
    elif engine == "crio":
        crio.edit(run, path, root, request, activation)
    elif engine == "podman":
        podman.edit(run, root, request, activation)
    else:
        rancher.edit(run, engine, root, request, activation)
