"""Installing Docker: the distribution's own, or on the RHEL family, which has none, Docker's."""

from __future__ import annotations

from typing import Any

from ..._base import files, interrupted, versions
from ..._base.data import Table
from ..._base.errors import GpufleetError
from ..._base.run import Run
from ..._packages import apt, needs_rules, repository_rules
from ..._packages.package_session import session
from ..._system import units
from ..._system.platform import Platform
from ..request_rules import RuntimeRequest
from ..settings import EngineSettings
from . import docker_daemon
from .docker_installation import Docker

_PACKAGES = {"debian": "docker.io", "ubuntu": "docker.io", "el": "docker-ce", "amazon": "docker"}


def is_unfinished(here: Platform, may_install: bool) -> bool:
    """Of a Docker whose program is there."""
    is_half_installed = apt.is_half_installed(_PACKAGES[here.system.family])
    if is_half_installed and not may_install:
        raise GpufleetError(
            "Docker's package is only half installed. Finish that with `apt-get install --fix-broken`, or set "
            "gpu_runtime_install_docker."
        )
    return is_half_installed or (may_install and interrupted.details_of("docker") is not None)


def install(run: Run, here: Platform, request: RuntimeRequest, settings: Table, role: EngineSettings) -> None:
    """daemon.json comes first, so that Docker never starts with networks that the site did not choose."""
    name = _PACKAGES[here.system.family]
    with session(run, here) as packages:
        packages.assume_tended()
        for repository in _repositories(here, role) if role.docker_add_repos else []:
            packages.tend(repository, needed=True)
        if not (offers := packages.offers(name)):
            raise GpufleetError(f"No repository offers {name}. Enable one that does.{packages.update_notes()}")
        present = {**packages.unfinished, **packages.installed}.get(name)  # which stays at its version
        requests = [f"{name}={present}" if present in [offer.version for offer in offers] else name]
        requests += [*filter(packages.offers, [n for n in _recommended(here) if n not in packages.installed])]
        if not packages.may_install(requests):
            return
        coming = Docker(coming_version=versions.find(offers[0].version))
        file = docker_daemon.edit_runtime(run, coming, request, None, settings)
        if not run.check_mode:
            interrupted.begin("docker", [])
        packages.install(requests)
    if not here.system.uses_apt:  # an RPM enables nothing
        units.enable(run, Docker.unit, Docker.unit.state())
    if not (run.check_mode or here.is_image or Docker.unit.state().active):
        try:
            Docker.unit.require("start")
        except GpufleetError as error:
            file.restore()
            raise GpufleetError(f"{file.path} was restored, because {error}") from error
    if not run.check_mode:
        interrupted.end("docker")


def list_needs(here: Platform, role: EngineSettings) -> dict[str, Any]:
    names = [_PACKAGES[here.system.family], *_recommended(here)]
    return needs_rules.of_role(here.system, here.architecture, _repositories(here, role), names)


def _repositories(here: Platform, role: EngineSettings) -> list[repository_rules.Repository]:
    if here.system.family != "el":
        return []
    site = repository_rules.Overrides(role.docker_repo_url, role.docker_key_url, role.docker_key_fingerprint)
    return [repository_rules.docker(here.system, here.architecture, site)]


def _recommended(here: Platform) -> list[str]:
    """Debian 13's separate client, and the parser without which AppArmor stops every container."""
    if not here.system.uses_apt:
        return []
    uses_apparmor = here.is_image or files.peek("/sys/module/apparmor/parameters/enabled") == "Y"
    return ["docker-cli"] * (here.system.repository == "debian13") + ["apparmor"] * uses_apparmor
