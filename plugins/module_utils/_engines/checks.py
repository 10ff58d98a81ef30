"""What the container engines have loaded, and the cgroups that stand between a process and a GPU."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._driver.gpu_checks import hidden_files
from .._system.finding_rules import ERROR, RESTART, WARNING, Absent, Finding, Judgement, Seen, Unchecked, some
from .._toolkit.api import CONFIG_PATH, mode_rules
from .._toolkit.checks import dockers_mode

_CONFIGURE = "Run site.yml, or the role gpu_runtime."


def effective_config(seen: Seen) -> Judgement:
    docker, cri, asked = seen["docker"], seen["cri"], seen["engine"]
    if asked and not any(name.startswith(asked) for name in seen["programs"]):
        yield Finding("engines.missing", ERROR, f"{asked} is not installed", ["it was asked for"], "Install it.")
    elif not seen["programs"]:
        yield Absent()
    if docker:
        yield from _docker(docker, asked == "docker")
    if cri:
        yield from _cri(cri, asked == cri["engine"], bool(seen.get("cdi", {}).get("specs")))


def _stopped(state: Mapping[str, Any], matters: bool, is_asked_for: bool) -> Judgement:
    unit = state["unit"]
    if is_asked_for or (matters and state["should_run"]):
        fix = f"Run `systemctl start {unit}`. If that fails, see `journalctl -u {unit}`."
        yield Finding("engines.down", ERROR, f"{unit} does not run", [f"it is {state['activity']}"], fix)
    else:
        yield Unchecked(f"what {unit} would load, since it is stopped")


def _garbled(engine: Mapping[str, Any]) -> Finding:
    state = engine["state"]
    severity = ERROR if state["should_run"] and not state["runs"] else WARNING
    summary = f"{state['unit']} cannot start with its settings"
    return Finding("engines.unreadable", severity, summary, [engine["config_fault"]], "Correct the file.")


def _not_restarted(unit: str, severity: str, evidence: list[str]) -> Finding:
    fix = f"Run `systemctl restart {unit}`, or site.yml, which spares running containers."
    return Finding("engines.not_restarted", severity, f"{unit} runs without its GPU settings", evidence, fix, RESTART)


def _docker(docker: Mapping[str, Any], is_asked_for: bool) -> Judgement:
    state, info = docker["state"], docker["info"]
    if docker["config_fault"]:
        yield _garbled(docker)
    if not state["runs"]:
        yield from () if docker["config_fault"] and state["should_run"] else _stopped(state, True, is_asked_for)
    elif info is None:
        yield Unchecked("what Docker has loaded, since its socket needs root or the group docker")
    elif info["is_other_daemon"]:
        yield Finding(
            "engines.other_daemon",
            WARNING if info["has_runtime"] else ERROR,
            "the Docker that answers is the snap, which reads neither /etc/docker nor the host's toolkit",
            [f"its root directory is {info['root']}", "the packaged Docker is installed too"],
            "Run `snap remove docker`, and restart docker.socket and docker.service.",
        )
    elif docker["has_runtime"] and not info["has_runtime"]:
        yield _not_restarted(
            state["unit"], ERROR, [f"{docker['path']} has the nvidia runtime, and docker info has not"]
        )
    elif docker["predates_toolkit"]:
        yield _not_restarted(state["unit"], ERROR, ["it started before the toolkit was installed, so --gpus fails"])
    elif docker["is_snap"] and not info["has_runtime"]:
        summary, fix = "the Docker snap has no NVIDIA runtime", "Run `snap refresh docker`, and then site.yml."
        yield Finding("engines.no_runtime", ERROR, summary, ["it cannot use the host's toolkit"], fix)
    elif info["lost_program"]:
        yield _lost_program("Docker", info["lost_program"])
    if docker["client_target"]:
        summary = "this user's docker command talks to Docker Desktop, which has no GPUs on Linux"
        fix = "Run `docker context use default`, and unset DOCKER_HOST."
        yield Finding("engines.other_daemon", WARNING, summary, [docker["client_target"]], fix)


def _lost_program(engine: str, program: str) -> Finding:
    summary = f"the nvidia runtime of {engine} names a program that is not there"
    return Finding("engines.no_runtime", ERROR, summary, [program], "Correct the path, or install the toolkit.")


def _cri(cri: Mapping[str, Any], is_asked_for: bool, has_spec: bool) -> Judgement:
    """With no kubelet, nothing uses these settings now."""
    state, loaded, severity = cri["state"], cri["loaded"], ERROR if cri["has_kubelet"] else WARNING
    if cri["config_fault"]:
        yield _garbled(cri)
    elif not state["runs"]:
        # k3s and RKE2 hold the kubelet, and so start only after the gate.
        yield from _stopped(state, cri["has_kubelet"] and cri["engine"] in ("containerd", "crio"), is_asked_for)
    elif loaded is None:
        yield Unchecked(f"what {cri['engine']} has loaded, since its socket needs root")
    elif cri["file_has_runtime"] and not loaded["has_runtime"]:
        yield _not_restarted(state["unit"], severity, ["its files have the nvidia runtime, and it has not loaded that"])
    elif cri["has_kubelet"]:
        yield from _pods(cri["engine"], cri["socket"], loaded, has_spec)


def _pods(engine: str, socket: str, loaded: Mapping[str, Any], has_spec: bool) -> Judgement:
    if not loaded["has_runtime"]:
        summary = f"{engine}, which the kubelet uses, has no nvidia runtime"
        severity = WARNING if has_spec and loaded["reads_cdi"] else ERROR  # pods can get GPUs through that too
        yield Finding("engines.no_runtime", severity, summary, [f"{socket} has {loaded['runtimes']}"], _CONFIGURE)
    elif loaded["lost_program"]:
        yield _lost_program(engine, loaded["lost_program"])
    elif loaded["default"] != "nvidia" and not loaded["is_asked_for"]:
        plugins = loaded["plugins_without_it"]
        yield Finding(
            "engines.not_default",
            ERROR if plugins else WARNING,
            "pods get the nvidia runtime only through a RuntimeClass, and none asks for it",
            [f"the default of {engine} is {loaded['default']}", *(f"{name} runs without it" for name in plugins)],
            "Set gpu_runtime_default to true, or give the device plugin and GPU pods runtimeClassName: nvidia.",
        )


def cgroups(seen: Seen) -> Judgement:
    own, info = seen["cgroups"], seen.get("docker", {}).get("info") or {}
    if hidden := hidden_files(seen):
        yield Finding(
            "cgroups.hidden",
            WARNING,
            "GPUs are hidden from this login, as sites do so that only jobs get them",
            [f"its cgroup is {own['path']}", *some((f"{path} is denied" for path in hidden), 3)],
            "That is no fault. To check them too, run `sudo systemd-run --pipe --wait gpufleet doctor`.",
        )
    if seen.get("toolkit", {}).get("no_cgroups") and dockers_mode(seen) == mode_rules.LEGACY:
        is_wanted = own["has_rootless_docker"]
        yield Finding(
            "cgroups.no_cgroups",
            WARNING if is_wanted else ERROR,
            "new containers of root's Docker are denied the GPUs that --gpus gives them",
            [f"{CONFIG_PATH} has no-cgroups = true", *["a rootless Docker needs that"] * is_wanted],
            "Use `--device nvidia.com/gpu=all`, which serves both."
            if is_wanted
            else "Set it to false, or set nvidia_container_toolkit_no_cgroups to false.",
        )
    remedy = (
        "Start containers with `--device nvidia.com/gpu=all`, and link the devices under /dev/char as site.yml does."
    )
    if own["revoked"]:
        summary = "running containers have lost their GPUs to `systemctl daemon-reload`"
        evidence = some(
            f"{name} started before the last reload, and systemd was not told of its GPUs" for name in own["revoked"]
        )
        yield Finding("cgroups.revoked", ERROR, summary, evidence, f"Recreate them. {remedy}")
    elif own["exposed"] or (own["unlinked"] and info.get("cgroup_driver") == "systemd"):
        evidence = [f"systemd was not told of the GPUs of container {name}" for name in own["exposed"]]
        evidence += [f"{path} has no link under /dev/char" for path in own["unlinked"][:1]]
        summary = "the next `systemctl daemon-reload` can take the GPUs from running containers"
        yield Finding("cgroups.reload_hazard", WARNING, summary, some(evidence), remedy)
    if not own["sees_containers"] and seen.get("programs"):
        yield Unchecked("running containers, which only root sees")
