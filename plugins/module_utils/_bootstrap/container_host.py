"""The toolkit's role and Docker's part of gpu_runtime, without Ansible, where a platform installs the driver."""

from __future__ import annotations

import glob
import os
import re
import time
from collections.abc import Callable
from functools import cache

from .._base import commands, files, journal
from .._base.errors import GpufleetError, about
from .._base.run import Run
from .._doctor.api import catalogue, diagnosis, report_rules
from .._editors import json_text
from .._engines.api import Docker
from .._engines.api import role as engines
from .._engines.settings import EngineSettings
from .._health.api import readiness
from .._system import platform
from .._system.settings import SharedSettings
from .._system.situation import Progress, Situation
from .._toolkit.api import role as toolkit
from .._toolkit.settings import ToolkitSettings
from .request import Request

_LOCK = "/run/gpufleet/configure"
_EXTENSION = "/var/lib/waagent/Microsoft.HpcCompute.NvidiaGpuDriverLinux-*"
_RETRY_SECONDS, _LEAST_LOCK_SECONDS, _ARRIVAL_SECONDS = 3, 30, 120
Say = Callable[[str], None]


def configure(request: Request, say: Say) -> report_rules.Report | None:
    """Ready the node for containers, and give the doctor's last report, unless it is a preview."""
    start = time.monotonic()

    def left() -> float:
        return max(0, round(start + request.timeout - time.monotonic(), 1))

    _refuse_early(request)
    if request.check:
        _apply(request, left(), say)
        return None
    if request.await_extension:
        _await_extension(left, say)
    expected = diagnosis.Request(gpus=request.gpus, ignore=request.ignore)
    # The driver comes first, as its installer would fail on a package lock of ours.
    found = readiness.wait(expected, left(), say, catch_up=True, checks=catalogue.OF_THE_DRIVER)
    if not report_rules.errors(found):
        if not (request.install_docker or _has_docker()):
            say("Waiting for Docker to be installed")
            commands.wait_until(_has_docker, left(), 1)
        found = _until_usable(request, expected._replace(engine="docker"), left, say)
    return {**found, "waited": round(time.monotonic() - start, 1)}


def _until_usable(
    request: Request, expected: diagnosis.Request, left: Callable[[], float], say: Say
) -> report_rules.Report:
    """Try again while a restart is pending: what hinders it, such as the platform's pull of an image, may pass."""
    say_once = cache(say)
    files.make_directory(_LOCK)
    while True:
        with files.locked(_LOCK):
            is_pending = _apply(request, left(), say_once)
        seconds = min(left(), _RETRY_SECONDS) if is_pending else left()
        found = readiness.wait(expected, seconds, say_once, catch_up=True)
        if not (report_rules.errors(found) and left()):
            return found


def _await_extension(left: Callable[[], float], say: Say) -> None:
    """Wait for Azure's extension, which may replace a driver that works, and reboot."""
    if _extension_has_ended():
        return
    say("Waiting for Azure's driver extension")
    if not commands.wait_until(lambda: bool(glob.glob(_EXTENSION)), min(left(), _ARRIVAL_SECONDS), 1):
        say("WARNING: there is no sign of the extension in /var/lib/waagent, so only the driver is awaited.")
    elif not commands.wait_until(_extension_has_ended, left(), 1):
        raise GpufleetError("Azure's driver extension has not ended in time. See /var/log/azure/nvidia-vmext-status.")


def _extension_has_ended() -> bool:
    """Say whether Azure's agent has it as ended, well or not: the doctor judges the driver."""
    newest = max(glob.glob(f"{_EXTENSION}/status/*.status"), key=files.changed_at, default="")
    outcome = re.search(r'"status"\s*:\s*"(\w+)"', files.peek(newest))
    return bool(outcome and outcome[1].lower() != "transitioning")


def _has_docker() -> bool:
    return bool(commands.which("dockerd") or commands.which("/snap/docker/current/bin/dockerd"))


def _refuse_early(request: Request) -> None:
    """Refuse what no waiting would mend."""
    if os.geteuid():
        raise GpufleetError("Only root can configure this node. Use sudo, or an administrator's identity.")
    _enter(request, 0)
    path = Docker().path
    with about(path):
        json_text.parse(files.read_text(path, strict=True))


def _apply(request: Request, seconds: float, say: Say) -> bool:
    """Set up the toolkit and Docker, and say whether something is left pending."""
    run = Run(check_mode=request.check, keeps_record=True, log=journal.writer())
    here = _enter(request, seconds)
    try:
        installs = toolkit.ensure(run, here, _toolkit_settings(request)).installs
        situation = Situation(progress=Progress(installs_toolkit=installs))
        engines.ensure(run, here._replace(situation=situation), _engine_settings(request))
        run.confirm()
    finally:
        done = "Would" if run.check_mode else "Done"
        for label, lines in ((done, run.actions), ("WARNING", run.warnings), ("PENDING", run.pending)):
            for line in lines:
                say(f"{label}: {line}")
    return bool(run.pending)


def _enter(request: Request, seconds: float) -> platform.Platform:
    lock_timeout = max(int(seconds), _LEAST_LOCK_SECONDS)
    shared = SharedSettings(
        package_lock_timeout=lock_timeout, proxy=request.proxy, no_proxy=request.no_proxy, add_epel=False
    )
    return platform.enter(shared, Situation())


def _toolkit_settings(request: Request) -> ToolkitSettings:
    return ToolkitSettings(
        version=request.toolkit_version,
        no_cgroups=request.no_cgroups,
        add_repos=not request.no_add_repos,
        repo_url=request.toolkit_repo_url,
        key_url=request.toolkit_key_url,
        key_fingerprint=request.toolkit_key_fingerprint,
    )


def _engine_settings(request: Request) -> EngineSettings:
    return EngineSettings(
        engines=["docker", "docker_snap"],
        default=request.default,
        cdi=request.cdi,
        install_docker=request.install_docker,
        docker_cgroup_driver=request.cgroup_driver,
        docker_add_repos=not request.no_add_repos,
        docker_repo_url=request.docker_repo_url,
        docker_key_url=request.docker_key_url,
        docker_key_fingerprint=request.docker_key_fingerprint,
    )
