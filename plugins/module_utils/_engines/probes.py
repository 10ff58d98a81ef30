"""Asking the container engines. A daemon that is stopped is not asked, since that could start it."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .._base import commands, files, socket_http
from .._base.data import lookup
from .._base.errors import GpufleetError, about
from .._editors import json_text, toml_scan
from .._system import engine_programs, hardware, systemd, units
from .._system.denial import is_denial
from .._toolkit.api import device_links
from .cri import containerd, containerd_dump_rules, cri_client, crio, kubelet, rancher
from .docker.docker_api import DockerApi
from .docker.docker_installation import Docker, SnapDocker, has_snap
from .docker.merge_rules import field
from .request_rules import NAME

_SOCKETS = {"containerd": "/run/containerd/containerd.sock", "crio": "/var/run/crio/crio.sock"}


def _service(unit: systemd.Unit, state: systemd.State, socket: str | None) -> dict[str, Any]:
    is_due = state.enablement == "enabled" and not state.has_started
    return {
        "unit": unit.name,
        "activity": state.activity,
        "runs": state.active or bool(not state.exists and socket and os.path.exists(socket)),
        "should_run": is_due or state.activity in ("failed", "activating"),
    }


def _unless_denied(ask: Callable[[], dict[str, Any]]) -> dict[str, Any] | None:
    try:
        return ask()
    except GpufleetError as error:
        if is_denial(error):
            return None
        raise TimeoutError(str(error)) from error  # it runs, and does not answer


def _lost(program: str | None) -> str | None:
    return program if program and not commands.which(program) else None


def docker() -> dict[str, Any]:
    packaged = Docker()
    own = packaged if packaged.program else SnapDocker() if has_snap() else None
    if not own:
        return {}
    config: dict[str, Any] = {}
    fault = None
    try:
        with about(own.path):
            config = json_text.parse(files.read_text(own.path, strict=True))
    except GpufleetError as error:
        fault = None if is_denial(error) else str(error)
    socket, state = own.socket(config), own.unit.state()
    service = _service(own.unit, state, socket)
    service["runs"] |= own is packaged and has_snap() and SnapDocker.unit.state().active

    def ask() -> dict[str, Any]:
        info = DockerApi(socket or own.stock_socket).info()
        runtime = lookup(info, ("Runtimes", NAME))
        return {
            "root": info["DockerRootDir"],
            "is_other_daemon": not own.is_own(info["DockerRootDir"]),
            "has_runtime": runtime is not None,
            "default_runtime": info.get("DefaultRuntime"),
            "lost_program": _lost(lookup(runtime, ("path",))) if own is packaged else None,
            "cgroup_driver": info.get("CgroupDriver"),
        }

    return {
        "state": service,
        "path": own.path,
        "is_snap": own is not packaged,
        "config_fault": fault,
        "has_runtime": lookup(config, ("runtimes", NAME)) is not None,
        "default_runtime": config.get("default-runtime"),
        "predates_toolkit": own is packaged and state.active and engine_programs.toolkit_birth() > state.started_at,
        "info": _unless_denied(ask) if service["runs"] and socket else None,
        "client_target": _desktop_target(),
    }


def _desktop_target() -> str | None:
    path, context = os.path.expanduser("~/.docker/config.json"), None
    with suppress(GpufleetError):
        context = json_text.parse(files.read_text(path)).get("currentContext")
    named = {name: os.environ.get(name) for name in ("DOCKER_HOST", "DOCKER_CONTEXT")} | {path: context}
    source, target = next(((source, target) for source, target in named.items() if target), ("", ""))
    return f"{source} names {target}" if "desktop" in str(target) else None


def cri_engine() -> dict[str, Any]:
    """The one that the kubelet uses. With no kubelet, one that is there for more than Docker's sake."""
    has_kubelet = bool(commands.which("kubelet") or systemd.command_line(kubelet.UNIT))
    if distributions := rancher.installed():
        engine, socket, has_kubelet = distributions[0], rancher.SOCKET, True
        unit = max(rancher.units_of(engine), key=lambda unit: unit.state().active)
    else:
        endpoint = _kubelets_endpoint() if has_kubelet else ""
        engine = "crio" if "crio" in endpoint or (not endpoint and commands.which("crio")) else "containerd"
        if "docker" in endpoint or not commands.which(engine) or (not has_kubelet and commands.which("dockerd")):
            return {}
        unit, socket = crio.UNIT if engine == "crio" else containerd.UNIT, endpoint or _SOCKETS[engine]
    service = _service(unit, unit.state(), socket)
    ask = _ask_crio if engine == "crio" else _ask_containerd
    can_ask = service["runs"] and (has_kubelet or os.path.exists(socket))
    return {
        "engine": engine,
        "socket": socket,
        "has_kubelet": has_kubelet,
        "state": service,
        "loaded": _unless_denied(lambda: ask(socket)) if can_ask else None,
        **(_containerds_files() if engine == "containerd" else {"config_fault": None, "file_has_runtime": False}),
    }


def _kubelets_endpoint() -> str:
    try:
        return (kubelet.setting("container-runtime-endpoint", "containerRuntimeEndpoint") or "").removeprefix("unix://")
    except GpufleetError as error:
        if is_denial(error):
            return ""
        raise


def _containerds_files() -> dict[str, Any]:
    """As containerd itself merges them."""
    own = containerd.Containerd()
    if not os.access(own.path, os.R_OK):
        return {"config_fault": None, "file_has_runtime": False}
    if not (dump := own.dump(own.path)).ok:
        return {"config_fault": None if "permission denied" in dump.stderr else dump.tail(2), "file_has_runtime": False}
    return {"config_fault": None, "file_has_runtime": containerd_dump_rules.has_runtime(toml_scan.loads(dump.stdout))}


def _ask_containerd(socket: str) -> dict[str, Any]:
    config = lookup(whole := cri_client.loaded_config(socket), ("containerd",)) or {}
    runtimes = config.get("runtimes") or {}
    program = field(lookup(runtimes, (NAME, "options")), "BinaryName")
    loaded = _loaded(
        runtimes, config.get("defaultRuntimeName"), program, cri_client.ready_pods(socket) if config else []
    )
    return {**loaded, "reads_cdi": bool(lookup(whole, ("enableCDI",)))}


def _ask_crio(socket: str) -> dict[str, Any]:
    config = lookup(toml_scan.loads(socket_http.get("CRI-O", socket, "/config").decode()), ("crio", "runtime"), {})
    runtimes, pods = config.get("runtimes", {}), []
    if config.get("default_runtime") != NAME:
        with suppress(GpufleetError):
            pods = cri_client.ready_pods(socket)
    return _loaded(runtimes, config.get("default_runtime"), lookup(runtimes, (NAME, "runtime_path")), pods)


def _loaded(runtimes: Any, default: Any, program: Any, pods: list[tuple[str, str]]) -> dict[str, Any]:
    return {
        "runtimes": ", ".join(runtimes) or "no runtime, as its CRI is off",
        "has_runtime": NAME in runtimes,
        "default": default,
        "reads_cdi": True,
        "lost_program": _lost(program),
        "is_asked_for": any(handler.startswith(NAME) for _, handler in pods),
        "plugins_without_it": [name for name, handler in pods if "nvidia-device-plugin" in name and not handler],
    }


def cgroups() -> dict[str, Any]:
    exposed = units.exposed_containers()
    reloaded = systemd.last_reload() if exposed else 0
    return {
        "path": files.peek("/proc/self/cgroup").rpartition(":")[2],
        "exposed": list(exposed),
        "revoked": [name for name, scope in exposed.items() if 0 < systemd.Unit(scope).active_since() < reloaded],
        "unlinked": [path for path in hardware.device_numbers() if not device_links.is_linked(path)],
        "has_rootless_docker": bool(engine_programs.rootless_docker_users()),
        "sees_containers": os.geteuid() == 0,
    }
