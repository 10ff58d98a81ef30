"""The toolkit's role and Docker's part of gpu_runtime, without Ansible, where a platform installs the driver."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from .._base import commands, files, journal
from .._base.errors import GpufleetError, about
from .._base.run import Run
from .._doctor.api import diagnosis, report_rules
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
from . import azure

_LOCK = "/run/gpufleet/configure"
_DRIVER_CHECKS = ("pci", "module", "versions", "gpus", "devices")
_RETRY_SECONDS, _LEAST_LOCK_SECONDS, _ARRIVAL_SECONDS = 3, 30, 120
_CHOICES = {"auto": None, "true": True, "false": False}
Say = Callable[[str], None]


def configure(options: Mapping[str, Any], say: Say) -> dict[str, Any] | None:
    """The doctor's last report, unless it is a preview."""
    start = time.monotonic()

    def left() -> float:
        return max(0, round(start + options["timeout"] - time.monotonic(), 1))

    _refuse_early(options)
    if options["check"]:
        _apply(options, left(), say)
        return None
    if options["await_extension"]:
        _await_extension(left, say)
    request = diagnosis.Request(options["gpus"], options["ignore"])
    # The driver comes first, as its installer would fail on a package lock of ours.
    found = readiness.wait(request, left(), say, True, _DRIVER_CHECKS)
    if not report_rules.errors(found):
        if not (options["install_docker"] or _has_docker()):
            say("Waiting for Docker to be installed")
            commands.wait_until(_has_docker, left(), 1)
        found = _until_usable(options, request._replace(engine="docker"), left, say)
    return {**found, "waited": round(time.monotonic() - start, 1)}


def _until_usable(
    options: Mapping[str, Any], request: diagnosis.Request, left: Callable[[], float], say: Say
) -> dict[str, Any]:
    """Tries again while a restart is pending: what hinders it, such as the platform's pull of an image, may pass."""
    say_once = cache(say)
    files.make_directory(_LOCK)
    while True:
        with files.locked(_LOCK):
            is_pending = _apply(options, left(), say_once)
        found = readiness.wait(request, min(left(), _RETRY_SECONDS) if is_pending else left(), say_once, True)
        if not (report_rules.errors(found) and left()):
            return found


def _await_extension(left: Callable[[], float], say: Say) -> None:
    """It may replace a driver that works, and reboot."""
    if azure.extension_has_ended():
        return
    say("Waiting for Azure's driver extension")
    if not commands.wait_until(azure.extension_has_arrived, min(left(), _ARRIVAL_SECONDS), 1):
        say("WARNING: there is no sign of it in /var/lib/waagent, so only the driver is awaited.")
    elif not commands.wait_until(azure.extension_has_ended, left(), 1):
        raise GpufleetError("Azure's driver extension has not ended in time. See /var/log/azure/nvidia-vmext-status.")


def _has_docker() -> bool:
    return bool(commands.which("dockerd") or commands.which("/snap/docker/current/bin/dockerd"))


def _refuse_early(options: Mapping[str, Any]) -> None:
    """What no waiting would mend."""
    if os.geteuid():
        raise GpufleetError("Only root can configure this node. Use sudo, or an administrator's identity.")
    _enter(options, 0)
    with about(path := Docker().path):
        json_text.parse(files.read_text(path, strict=True))


def _apply(options: Mapping[str, Any], seconds: float, say: Say) -> bool:
    """Says whether something is left pending."""
    run = Run(check_mode=options["check"], keeps_record=True, log=journal.writer())
    here = _enter(options, seconds)
    try:
        installs = toolkit.ensure(run, here, _toolkit_settings(options)).installs
        situation = Situation(progress=Progress(installs_toolkit=installs))
        engines.ensure(run, here._replace(situation=situation), _engine_settings(options))
        run.confirm()
    finally:
        done = "Would" if run.check_mode else "Done"
        for label, lines in ((done, run.actions), ("WARNING", run.warnings), ("PENDING", run.pending)):
            for line in lines:
                say(f"{label}: {line}")
    return bool(run.pending)


def _enter(options: Mapping[str, Any], seconds: float) -> platform.Platform:
    lock_timeout = max(int(seconds), _LEAST_LOCK_SECONDS)
    shared = SharedSettings(
        package_lock_timeout=lock_timeout, proxy=options["proxy"], no_proxy=options["no_proxy"], add_epel=False
    )
    return platform.enter(shared, Situation())


def _toolkit_settings(options: Mapping[str, Any]) -> ToolkitSettings:
    return ToolkitSettings(
        version=options["toolkit_version"],
        no_cgroups=_CHOICES[options["no_cgroups"]],
        add_repos=not options["no_add_repos"],
        repo_url=options["toolkit_repo_url"],
        key_url=options["toolkit_key_url"],
        key_fingerprint=options["toolkit_key_fingerprint"],
    )


def _engine_settings(options: Mapping[str, Any]) -> EngineSettings:
    return EngineSettings(
        engines=["docker", "docker_snap"],
        default=_CHOICES[options["default"]],
        cdi=_CHOICES[options["cdi"]],
        install_docker=options["install_docker"],
        docker_cgroup_driver=options["cgroup_driver"],
        docker_add_repos=not options["no_add_repos"],
        docker_repo_url=options["docker_repo_url"],
        docker_key_url=options["docker_key_url"],
        docker_key_fingerprint=options["docker_key_fingerprint"],
    )
