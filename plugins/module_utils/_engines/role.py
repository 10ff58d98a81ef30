"""Configures the engines of a node or an image, for the role gpu_runtime.

A node compiles what it imports, so the code of the engines other than Docker is imported where it is needed.
"""

from __future__ import annotations

from collections.abc import Collection

from .._base import commands
from .._base.data import Table
from .._base.run import Activation, Run
from .._system import engine_programs
from .._system.platform import Platform
from .docker import daemon_json, memlock, packages, runtime_rules
from .docker.installation import Docker, SnapDocker
from .request_rules import RuntimeRequest
from .settings import EngineSettings

_DOCKERS = {"docker", "docker_snap"}
_OTHER_CRI_ENGINES = {"crio", "k3s", "rke2"}


def ensure(run: Run, platform: Platform, settings: EngineSettings, *, unlimited_memlock: bool = False) -> list[str]:
    """Configure the engines, and name them. `unlimited_memlock` is gpu_fabric's wish, which joins Docker's one edit."""
    situation = platform.situation
    run.toolkit_coming = run.check_mode and situation.progress.installs_toolkit
    activation = None if platform.is_image else Activation(allow_stop=platform.settings.allow_container_stop)
    request = RuntimeRequest.for_role(settings, in_slurm=situation.in_slurm, in_kubernetes=situation.in_kubernetes)
    for_docker = runtime_rules.role_settings(settings) if request.present else {}
    found = engine_programs.installed()
    installs_docker = settings.install_docker and request.present and _DOCKERS.isdisjoint(found)
    if platform.lists_needs:
        if installs_docker:
            run.needs.append(packages.list_needs(platform, settings))
        return []
    if request.present and engine_programs.operators_toolkit():
        run.warnings.append("The GPU Operator sets up the engine on this node, so it was left alone.")
        return []
    chosen = _chosen(run, found, settings, installs_docker=installs_docker, in_kubernetes=situation.in_kubernetes)
    # A user's own Docker cannot go past that user's limit, and has that already.
    for_root = request._replace(unlimited_memlock=unlimited_memlock and memlock.can_be_lifted(platform))

    if installs_docker or ("docker" in chosen and request.present and packages.is_unfinished(platform, settings)):
        run.digest.headlines.append("install Docker")
        packages.install(run, platform, settings, for_root, for_docker)
    for engine in chosen:
        if engine == "docker":
            daemon_json.edit_runtime(run, Docker(), for_root, activation, for_docker)
        elif engine == "docker_snap":
            _configure_snap(run, for_root, for_docker, activation, beside_package="docker" in found)
        elif engine == "podman":
            _check_podman(run, found[engine]["version"])
        else:
            _configure_cri(run, engine, request, activation)
    if run.prunes is not None or settings.rootless_users:
        from .docker import rootless

        rootless.configure(run, settings, request, activation)

    if request.present and not found and not installs_docker:
        needs_one = situation.in_kubernetes or settings.engines or settings.default or settings.cdi or for_docker
        _report_lack(run, is_needed=bool(needs_one), in_slurm=situation.in_slurm)
    return ["docker", *chosen] if installs_docker else chosen


def lift_memlock(run: Run, platform: Platform) -> None:
    """Give Docker's containers unlimited locked memory, for gpu_fabric where it is used without gpu_runtime."""
    found = _DOCKERS.intersection(engine_programs.installed())
    if not found:
        return
    docker = Docker() if "docker" in found else SnapDocker()
    activation = None if platform.is_image else Activation(allow_stop=platform.settings.allow_container_stop)

    def change(config: Table) -> tuple[Table, list[str]]:
        config = memlock.applied(config, docker.flags)
        return config, memlock.asked_keys(run, docker, config)

    daemon_json.edit(run, docker, change, activation)


def _report_lack(run: Run, *, is_needed: bool, in_slurm: bool) -> None:
    """Say that there is no engine. That is pending only if something asks for one, and Slurm's jobs need none."""
    lack = "no container engine is installed. Install one, or set gpu_runtime_install_docker."
    if is_needed:
        run.pending.append(f"giving containers the GPUs, since {lack}")
    elif not in_slurm:
        run.digest.notices.append(lack)


def _chosen(
    run: Run, found: Collection[str], settings: EngineSettings, *, installs_docker: bool, in_kubernetes: bool
) -> list[str]:
    if settings.engines:
        named = [engine for engine in found if engine in settings.engines]
        if found and not named and not installs_docker:
            run.pending.append(
                "giving containers the GPUs. gpu_runtime_engines names none of the engines here, which are: "
                f"{', '.join(found)}. Add one of them to that variable."
            )
        return named
    if "containerd" not in found:
        return list(found)
    others = [engine for engine in found if engine != "containerd"]
    # Only a kubelet uses the CRI settings, and beside CRI-O, k3s or RKE2 it uses theirs.
    has_docker = installs_docker or not _DOCKERS.isdisjoint(found)
    has_kubelet = in_kubernetes or commands.which("kubelet")
    if _OTHER_CRI_ENGINES.intersection(found) or (has_docker and not has_kubelet):
        return others
    from .cri import containerd

    if settings.state == "present" and not settings.enable_cri and containerd.has_cri_disabled():
        reason = "containerd has CRI turned off, and was left so. For Kubernetes, set gpu_runtime_enable_cri."
        if has_kubelet:
            run.pending.append(f"giving pods the GPUs, since {reason}")
        else:
            run.digest.notices.append(reason)
        return others
    return list(found)


def _configure_cri(run: Run, engine: str, request: RuntimeRequest, activation: Activation | None) -> None:
    from . import runtime
    from .cri import containerd

    # With no path, containerd would mean the one in k3s or RKE2.
    path = containerd.Containerd().path if engine == "containerd" else None
    runtime.edit(run, engine, request, activation, path=path)


def _check_podman(run: Run, version: str | None) -> None:
    """Report what is in Podman's way. The toolkit's role has made the CDI spec, which is all that it needs."""
    from . import podman

    if fault := podman.fault(version):
        run.pending.append(f"giving Podman the GPUs. {fault}")
    podman.warn_of_hook(run)


def _configure_snap(
    run: Run, request: RuntimeRequest, settings: Table, activation: Activation | None, *, beside_package: bool
) -> None:
    snap = SnapDocker()
    if request.present and not commands.which(snap.runtime_program):
        run.pending.append(
            "giving the Docker snap the GPUs. This snap has no NVIDIA runtime, and cannot use the host's. Run: snap "
            "refresh docker"
        )
        return
    if beside_package:
        run.pending.append(
            "activating the Docker snap, which shares its socket with the packaged Docker. Remove one of the two."
        )
    # The snap deletes its runtime when its own set-up fails, and would then not start with that as the default.
    own = request._replace(auto_default=False, auto_cdi=False)
    daemon_json.edit_runtime(run, snap, own, None if beside_package else activation, settings)
