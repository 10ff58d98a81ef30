"""The doctor's checks of what the engines have loaded, and of the cgroups that stand between a process and a GPU.

A daemon that is stopped is not asked, since that could start it.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from .._base import commands, files, socket_http
from .._base.data import lookup
from .._base.errors import GpufleetError, about
from .._editors import json_text, toml_scan
from .._system import engine_programs, hardware, systemd, units
from .._system.check_rules import (
    ERROR,
    RESTART,
    WARNING,
    Absent,
    Check,
    Finding,
    Judgement,
    Probe,
    Severity,
    Unchecked,
    some,
)
from .._system.denial import is_denial
from .._system.seen_rules import Answer, Bus, CriEngine, CriSettings, DockerEngine, DockerInfo, Programs, Seen, Service
from .._toolkit.api import CONFIG_PATH, device_links, mode_rules
from .._toolkit.checks import Toolkit, dockers_mode, has_spec
from .cri import containerd, containerd_dump_rules, cri_client, crio, kubelet, rancher
from .docker.client import DockerApi
from .docker.installation import Docker, SnapDocker, has_snap
from .docker.merge_rules import field
from .request_rules import NAME

_SOCKETS = {"containerd": containerd.STOCK_SOCKET, "crio": "/var/run/crio/crio.sock"}


def _look_for_programs(seen: Seen) -> Programs:
    return Programs(engine_programs.installed())


def _service(unit: systemd.Unit, state: systemd.State, socket: str | None) -> Service:
    is_due = state.enablement == "enabled" and not state.has_started
    should_run = is_due or state.activity in ("failed", "activating")
    runs = state.active or bool(not state.exists and socket and os.path.exists(socket))
    return Service(unit.name, state.activity, runs=runs, should_run=should_run)


def _unless_denied(ask: Callable[[], Answer]) -> Answer | None:
    try:
        return ask()
    except GpufleetError as error:
        if is_denial(error):
            return None
        raise TimeoutError(str(error)) from error  # it runs, and does not answer


def _if_missing(program: str | None) -> str | None:
    return program if program and not commands.which(program) else None


def _look_at_docker(seen: Seen) -> DockerEngine | None:
    docker = Docker()
    is_snap = not docker.program
    if is_snap:
        if not has_snap():
            return None
        docker = SnapDocker()
    config: dict[str, Any] = {}
    fault = None
    try:
        with about(docker.path):
            config = json_text.parse(files.read_text(docker.path, strict=True))
    except GpufleetError as error:
        fault = None if is_denial(error) else str(error)
    socket, state = docker.socket(config), docker.unit.state()
    service = _service(docker.unit, state, socket)
    if not is_snap and has_snap() and SnapDocker.unit.state().active:
        service = service._replace(runs=True)
    info = _unless_denied(lambda: _ask_docker(docker, socket)) if service.runs and socket else None
    return DockerEngine(
        service=service,
        path=docker.path,
        is_snap=is_snap,
        config_fault=fault,
        file_has_runtime=lookup(config, ("runtimes", NAME)) is not None,
        nvidia_is_default=(info.default_runtime if info else config.get("default-runtime")) == NAME,
        predates_toolkit=not is_snap and state.active and engine_programs.toolkit_birth() > state.started_at,
        info=info,
        client_target=_desktop_target(),
    )


def _ask_docker(docker: Docker, socket: str) -> DockerInfo:
    info = DockerApi(socket).info()
    runtime = lookup(info, ("Runtimes", NAME))
    return DockerInfo(
        root=info["DockerRootDir"],
        is_other_daemon=not docker.is_own(info["DockerRootDir"]),
        has_runtime=runtime is not None,
        default_runtime=info.get("DefaultRuntime"),
        lost_program=None if isinstance(docker, SnapDocker) else _if_missing(lookup(runtime, ("path",))),
        cgroup_driver=info.get("CgroupDriver"),
    )


def _desktop_target() -> str | None:
    """Say what points this user's docker command at Docker Desktop, if anything does."""
    targets = {name: os.environ.get(name) for name in ("DOCKER_HOST", "DOCKER_CONTEXT")}
    path = os.path.expanduser("~/.docker/config.json")
    with suppress(GpufleetError):
        targets[path] = json_text.parse(files.read_text(path)).get("currentContext")
    for source, target in targets.items():
        if target:
            return f"{source} names {target}" if "desktop" in str(target) else None
    return None


def _look_at_cri(seen: Seen) -> CriEngine | None:
    """Look at the engine that the kubelet uses. With no kubelet, at one that is there for more than Docker's sake."""
    distributions = rancher.installed()
    has_kubelet = bool(distributions or commands.which("kubelet") or systemd.command_line(kubelet.UNIT))
    if distributions:
        name, socket = distributions[0], rancher.SOCKET
        unit = max(rancher.units_of(name), key=lambda unit: unit.state().active)
    else:
        endpoint = _kubelets_endpoint() if has_kubelet else ""
        name = "crio" if "crio" in endpoint or (not endpoint and commands.which("crio")) else "containerd"
        if "docker" in endpoint or not commands.which(name) or (not has_kubelet and commands.which("dockerd")):
            return None
        unit = crio.UNIT if name == "crio" else containerd.UNIT
        socket = endpoint or _SOCKETS[name]
    service = _service(unit, unit.state(), socket)
    loaded = None
    if service.runs and (has_kubelet or os.path.exists(socket)):
        loaded = _unless_denied(lambda: _ask_crio(socket) if name == "crio" else _ask_containerd(socket))
    engine = CriEngine(name, socket, service, loaded, has_kubelet=has_kubelet)
    return _with_containerds_files(engine) if name == "containerd" else engine


def _kubelets_endpoint() -> str:
    try:
        return (kubelet.setting("container-runtime-endpoint", "containerRuntimeEndpoint") or "").removeprefix("unix://")
    except GpufleetError as error:
        if is_denial(error):
            return ""
        raise


def _with_containerds_files(engine: CriEngine) -> CriEngine:
    """Add what its files hold, as containerd itself merges them."""
    own = containerd.Containerd()
    if not os.access(own.path, os.R_OK):
        return engine
    dump = own.dump(own.path)
    if dump.ok:
        return engine._replace(file_has_runtime=containerd_dump_rules.has_runtime(toml_scan.loads(dump.stdout)))
    return engine if "permission denied" in dump.stderr else engine._replace(config_fault=dump.tail(2))


def _ask_containerd(socket: str) -> CriSettings:
    whole = cri_client.loaded_config(socket)
    config = lookup(whole, ("containerd",)) or {}
    runtimes = config.get("runtimes") or {}
    program = field(lookup(runtimes, (NAME, "options")), "BinaryName")
    pods = cri_client.ready_pods(socket) if config else []
    reads_cdi = bool(lookup(whole, ("enableCDI",)))
    return CriSettings(list(runtimes), config.get("defaultRuntimeName"), _if_missing(program), pods, reads_cdi)


def _ask_crio(socket: str) -> CriSettings:
    config = lookup(toml_scan.loads(socket_http.get("CRI-O", socket, "/config").decode()), ("crio", "runtime"), {})
    runtimes = config.get("runtimes", {})
    program = lookup(runtimes, (NAME, "runtime_path"))
    pods = []
    if config.get("default_runtime") != NAME:
        with suppress(GpufleetError):
            pods = cri_client.ready_pods(socket)
    return CriSettings(list(runtimes), config.get("default_runtime"), _if_missing(program), pods, reads_cdi=True)


def _judge_engines(seen: Seen) -> Judgement:
    asked = seen.request.engine
    if asked and not any(name.startswith(asked) for name in seen.programs):
        evidence = [f"--engine asks for {asked}"]
        yield Finding("engines.missing", ERROR, f"{asked} is not installed", evidence, f"Install {asked}.")
    elif not seen.programs:
        yield Absent()
    if docker := seen.get(DockerEngine):
        yield from _judge_docker(docker, is_asked_for=asked == "docker")
    if cri := seen.get(CriEngine):
        yield from _judge_cri(cri, is_asked_for=asked == cri.name, has_spec=has_spec(seen))


def _stopped(service: Service, *, is_fault: bool) -> Finding | Unchecked:
    if not is_fault:
        return Unchecked(f"what {service.unit} would load, since it is stopped")
    fix = f"Run `systemctl start {service.unit}`. If that fails, see `journalctl -u {service.unit}`."
    return Finding("engines.down", ERROR, f"{service.unit} does not run", [f"it is {service.activity}"], fix)


def _garbled(service: Service, fault: str) -> Finding:
    severity = ERROR if service.should_run and not service.runs else WARNING
    summary = f"{service.unit} cannot start with its settings"
    return Finding("engines.unreadable", severity, summary, [fault], "Correct the file.")


def _not_restarted(service: Service, severity: Severity, evidence: str) -> Finding:
    summary = f"{service.unit} runs without its GPU settings"
    fix = f"Run `systemctl restart {service.unit}`, or site.yml, which spares running containers."
    return Finding("engines.not_restarted", severity, summary, [evidence], fix, cured_by=RESTART)


def _lost_program(engine: str, program: str) -> Finding:
    summary = f"the nvidia runtime of {engine} names a program that is not there"
    return Finding("engines.no_runtime", ERROR, summary, [program], "Correct the path, or install the toolkit.")


def _judge_docker(docker: DockerEngine, *, is_asked_for: bool) -> Judgement:
    service, info = docker.service, docker.info
    if docker.config_fault:
        yield _garbled(service, docker.config_fault)
    if not service.runs:
        if not (docker.config_fault and service.should_run):
            yield _stopped(service, is_fault=is_asked_for or service.should_run)
    elif not info:
        yield Unchecked("what Docker has loaded, since its socket needs root or the group docker")
    elif info.is_other_daemon:
        summary = "the Docker that answers is the snap, which reads neither /etc/docker nor the host's toolkit"
        evidence = [f"its root directory is {info.root}", "the packaged Docker is installed too"]
        fix = "Run `snap remove docker`, and restart docker.socket and docker.service."
        yield Finding("engines.other_daemon", WARNING if info.has_runtime else ERROR, summary, evidence, fix)
    elif docker.file_has_runtime and not info.has_runtime:
        yield _not_restarted(
            service, ERROR, f"{docker.path} has the nvidia runtime, but `docker info` does not list it"
        )
    elif docker.predates_toolkit:
        yield _not_restarted(service, ERROR, "it started before the toolkit was installed, so --gpus fails")
    elif docker.is_snap and not info.has_runtime:
        summary = "the Docker snap has no NVIDIA runtime"
        fix = "Run `snap refresh docker`, and then site.yml."
        yield Finding("engines.no_runtime", ERROR, summary, ["it cannot use the host's toolkit"], fix)
    elif info.lost_program:
        yield _lost_program("Docker", info.lost_program)
    if docker.client_target:
        summary = "this user's docker command talks to Docker Desktop, which has no GPUs on Linux"
        fix = "Run `docker context use default`, and unset DOCKER_HOST."
        yield Finding("engines.other_daemon", WARNING, summary, [docker.client_target], fix)


def _judge_cri(cri: CriEngine, *, is_asked_for: bool, has_spec: bool) -> Judgement:
    service = cri.service
    if cri.config_fault:
        yield _garbled(service, cri.config_fault)
    elif not service.runs:
        # k3s and RKE2 hold the kubelet, and so start only after the gate.
        is_due = service.should_run and cri.has_kubelet and cri.name in ("containerd", "crio")
        yield _stopped(service, is_fault=is_asked_for or is_due)
    elif not cri.loaded:
        yield Unchecked(f"what {cri.name} has loaded, since its socket needs root")
    elif cri.file_has_runtime and NAME not in cri.loaded.runtimes:
        severity = ERROR if cri.has_kubelet else WARNING  # with no kubelet, nothing uses these settings now
        yield _not_restarted(service, severity, "its files have the nvidia runtime, but it has not loaded them")
    elif cri.has_kubelet:
        yield from _judge_pods(cri, cri.loaded, has_spec=has_spec)


def _judge_pods(cri: CriEngine, loaded: CriSettings, *, has_spec: bool) -> Judgement:
    if NAME not in loaded.runtimes:
        severity = WARNING if has_spec and loaded.reads_cdi else ERROR  # pods can get GPUs through that too
        summary = f"{cri.name}, which the kubelet uses, has no nvidia runtime"
        evidence = [f"{cri.socket} has {', '.join(loaded.runtimes) or 'no runtime, as its CRI is off'}"]
        yield Finding("engines.no_runtime", severity, summary, evidence, "Run site.yml, or the role gpu_runtime.")
    elif loaded.lost_program:
        yield _lost_program(cri.name, loaded.lost_program)
    elif loaded.default != NAME and not any(handler.startswith(NAME) for _unused, handler in loaded.pods):
        plugins = [name for name, handler in loaded.pods if "nvidia-device-plugin" in name and not handler]
        summary = "pods get the nvidia runtime only through a RuntimeClass, and none asks for it"
        evidence = [f"the default of {cri.name} is {loaded.default}", *(f"{name} runs without it" for name in plugins)]
        fix = "Set gpu_runtime_default to true, or give the device plugin and GPU pods runtimeClassName: nvidia."
        yield Finding("engines.not_default", ERROR if plugins else WARNING, summary, evidence, fix)


class Cgroups(NamedTuple):
    own_path: str
    is_in_job: bool  # of Slurm's, from which the other jobs' GPUs are hidden as a matter of course
    exposed: list[str]  # the containers of whose GPUs systemd was not told
    revoked: list[str]  # those of them that started before its last reload
    unlinked: list[str]  # device files
    has_rootless_docker: bool
    sees_containers: bool


def _look_at_cgroups(seen: Seen) -> Cgroups:
    exposed = units.exposed_containers()
    reloaded = systemd.last_reload() if exposed else 0
    own = files.peek("/proc/self/cgroup")
    return Cgroups(
        own_path=own.rpartition(":")[2],
        is_in_job="/step_" in own,
        exposed=list(exposed),
        revoked=[name for name, scope in exposed.items() if 0 < systemd.Unit(scope).active_since() < reloaded],
        unlinked=[path for path in hardware.device_numbers() if not device_links.is_linked(path)],
        has_rootless_docker=bool(engine_programs.rootless_docker_users()),
        sees_containers=os.geteuid() == 0,
    )


def _judge_cgroups(seen: Seen) -> Judgement:
    cgroups = seen[Cgroups]
    # Only a cgroup closes to this process what is open to all by its mode.
    hidden = [path for path, file in seen[Bus].device_files.items() if file["is_public"] and not file["may_open"]]
    if hidden and not cgroups.is_in_job:
        summary = "GPUs are hidden from this login, as sites do so that only jobs get them"
        evidence = [f"its cgroup is {cgroups.own_path}", *some((f"{path} is denied" for path in hidden), 3)]
        fix = "That is no fault. To check those GPUs too, run `sudo systemd-run --pipe --wait gpufleet doctor`."
        yield Finding("cgroups.hidden", WARNING, summary, evidence, fix)
    if dockers_mode(seen) == mode_rules.LEGACY and seen[Toolkit].no_cgroups:
        summary = "new containers of root's Docker are denied the GPUs that --gpus gives them"
        setting = f"{CONFIG_PATH} has no-cgroups = true"
        if cgroups.has_rootless_docker:
            fix = "Use `--device nvidia.com/gpu=all`, which works with both root's Docker and the rootless one."
            yield Finding("cgroups.no_cgroups", WARNING, summary, [setting, "a rootless Docker needs that"], fix)
        else:
            fix = "Set no-cgroups to false there, or run site.yml with nvidia_container_toolkit_no_cgroups: false."
            yield Finding("cgroups.no_cgroups", ERROR, summary, [setting], fix)
    yield from _judge_reloads(cgroups, seen.get(DockerEngine))
    if not cgroups.sees_containers and seen.programs:
        yield Unchecked("running containers, which only root sees")


def _judge_reloads(cgroups: Cgroups, docker: DockerEngine | None) -> Judgement:
    fix = "Start containers with `--device nvidia.com/gpu=all`, and link the devices under /dev/char as site.yml does."
    uses_systemd = docker and docker.info and docker.info.cgroup_driver == "systemd"
    if cgroups.revoked:
        summary = "running containers have lost their GPUs to `systemctl daemon-reload`"
        cause = "started before the last reload, and systemd was not told of its GPUs"
        evidence = some(f"{name} {cause}" for name in cgroups.revoked)
        yield Finding("cgroups.revoked", ERROR, summary, evidence, f"Recreate those containers. {fix}")
    elif cgroups.exposed or (cgroups.unlinked and uses_systemd):
        summary = "the next `systemctl daemon-reload` can take the GPUs from running containers"
        evidence = [f"systemd was not told of the GPUs of container {name}" for name in cgroups.exposed]
        evidence += [f"{path} has no link under /dev/char" for path in cgroups.unlinked[:1]]
        yield Finding("cgroups.reload_hazard", WARNING, summary, some(evidence), fix)


CHECKS = (
    Check(
        "engines",
        _judge_engines,
        faults="missing down no_runtime not_restarted not_default other_daemon".split(),
        probes=[
            Probe(_look_for_programs, Programs, "an engine's program"),
            Probe(_look_at_docker, DockerEngine, "Docker"),
            Probe(_look_at_cri, CriEngine, "the kubelet's engine"),
        ],
        causes=["toolkit"],
        drains=False,  # since a job of Slurm's meets no container's settings
    ),
    Check(
        "cgroups",
        _judge_cgroups,
        faults="revoked no_cgroups hidden reload_hazard".split(),
        probes=[Probe(_look_at_cgroups, Cgroups, "systemd")],
        if_hung=WARNING,
        drains=False,
    ),
)
