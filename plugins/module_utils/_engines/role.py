"""The gpu_runtime role's work on a node or in an image."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._base import commands
from .._base.data import Table
from .._base.run import Activation, Run
from .._system import engine_programs
from .._system.platform import Platform
from . import podman, runtime
from .cri import containerd
from .docker import docker_daemon, docker_packages, runtime_rules
from .docker.docker_installation import Docker, SnapDocker
from .request_rules import RuntimeRequest
from .settings import EngineSettings

_DOCKERS = {"docker", "docker_snap"}


def ensure(run: Run, here: Platform, role: EngineSettings) -> list[str]:
    """Configure the engines, and name them."""
    run.toolkit_coming = run.check_mode and here.situation.progress.installs_toolkit
    activation = None if here.is_image else Activation(here.settings.allow_container_stop)
    request = RuntimeRequest.of_role(role, here.situation.in_slurm)
    settings = runtime_rules.role_settings(role) if request.present else {}
    found = engine_programs.installed()
    installs_docker = role.install_docker and request.present and not _DOCKERS & found.keys()
    if here.lists_needs:
        if installs_docker:
            run.needs.append(docker_packages.list_needs(here, role))
        return []
    if request.present and engine_programs.operators_toolkit():
        run.warnings.append("The GPU Operator sets up the engine on this node, so it was left alone.")
        return []
    chosen = _chosen(run, found, role, installs_docker=installs_docker, in_kubernetes=here.situation.in_kubernetes)

    finishes_docker = (
        "docker" in chosen and request.present and docker_packages.is_unfinished(here, role.install_docker)
    )
    if installs_docker or finishes_docker:
        docker_packages.install(run, here, request, settings, role)
    for engine in chosen:
        if engine == "docker":
            docker_daemon.edit_runtime(run, Docker(), request, activation, settings)
        elif engine == "docker_snap":
            _configure_snap(run, request, settings, activation, beside_package="docker" in found)
        elif engine == "podman":
            # The toolkit role has made the CDI spec, which is all that Podman needs.
            run.pending += filter(None, [podman.fault(found[engine]["version"])])
            podman.warn_of_hook(run)
        else:
            runtime.edit(
                run, engine, request, activation, path=containerd.Containerd().path if engine == "containerd" else None
            )
    for user in role.rootless_users:
        runtime.edit(run, "docker", request, activation, user=user)

    configured = ["docker"] * installs_docker + chosen
    if request.present and not found and not installs_docker:
        run.pending.append("no container engine is installed. Install one, or set gpu_runtime_install_docker.")
    return configured


def _chosen(
    run: Run, found: Mapping[str, Any], role: EngineSettings, *, installs_docker: bool, in_kubernetes: bool
) -> list[str]:
    if role.engines:
        named = [engine for engine in found if engine in role.engines]
        if found and not named and not installs_docker:
            run.pending.append(f"gpu_runtime_engines names none of the engines here, which are: {', '.join(found)}.")
        return named
    chosen = list(found)
    if "containerd" in found:
        # Only a kubelet uses the CRI settings. Beside Docker, k3s or CRI-O and with none, containerd is left alone.
        serves_kubelet = bool(in_kubernetes or commands.which("kubelet")) and not {"crio", "k3s", "rke2"} & found.keys()
        if not serves_kubelet and (installs_docker or {*_DOCKERS, "crio", "k3s", "rke2"} & found.keys()):
            chosen.remove("containerd")
        elif role.state == "present" and not role.enable_cri and containerd.has_cri_disabled(containerd.Containerd()):
            run.pending.append(
                "containerd has CRI turned off, and was left so. For Kubernetes, set gpu_runtime_enable_cri."
            )
            chosen.remove("containerd")
    return chosen


def _configure_snap(
    run: Run, request: RuntimeRequest, settings: Table, activation: Activation | None, beside_package: bool
) -> None:
    snap = SnapDocker()
    if request.present and not commands.which(snap.runtime_program):
        run.pending.append(
            "this Docker snap has no NVIDIA runtime, and cannot use the host's. Run: snap refresh docker"
        )
        return
    if beside_package:
        run.pending.append(
            "the Docker snap shares its socket with the packaged Docker, and was not activated. Remove one."
        )
    # The snap deletes its runtime when its own set-up fails, and would then not start with that as the default.
    own = request._replace(auto_default=False, auto_cdi=False)
    docker_daemon.edit_runtime(run, snap, own, None if beside_package else activation, settings)
