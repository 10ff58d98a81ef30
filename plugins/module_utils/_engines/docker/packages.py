"""Installs Docker: the distribution's own, or on the RHEL family, which has none, Docker's."""

from __future__ import annotations

from typing import Any

from ..._base import files, interrupted, versions
from ..._base.data import Table
from ..._base.errors import GpufleetError
from ..._base.run import Run
from ..._packages import apt, needs_rules
from ..._packages.package_session import session
from ..._packages.repository_rules import Overrides, Repository, with_overrides
from ..._system import units
from ..._system.platform import Platform
from ..._system.platform_rules import Distribution
from ..request_rules import RuntimeRequest
from ..settings import EngineSettings
from . import daemon_json
from .installation import Docker

_PACKAGES = {"debian": "docker.io", "ubuntu": "docker.io", "el": "docker-ce", "amazon": "docker"}
_KEY = "060A61C51B558A7F742B77AAC52FEB6B621E9F35"


def is_unfinished(platform: Platform, settings: EngineSettings) -> bool:
    """Say whether the installation of a Docker whose program is there was cut short."""
    is_half_installed = apt.is_half_installed(_PACKAGES[platform.system.family])
    if is_half_installed and not settings.install_docker:
        raise GpufleetError(
            "Docker's package is only half installed. Finish that with `apt-get install --fix-broken`, or set "
            "gpu_runtime_install_docker."
        )
    return is_half_installed or (settings.install_docker and interrupted.details_of("docker") is not None)


def install(run: Run, platform: Platform, settings: EngineSettings, request: RuntimeRequest, for_docker: Table) -> None:
    """Write daemon.json and then install Docker, so that it never starts with networks that the site did not choose."""
    name = _PACKAGES[platform.system.family]
    with session(run, platform) as packages:
        packages.assume_sources_cleared()
        if settings.docker_add_repos:
            for repository in _repositories(platform, settings):
                packages.ensure_repository(repository, needed=True)
        offers = packages.offers(name)
        if not offers:
            raise GpufleetError(f"No repository offers {name}. Enable one that does.{packages.update_notes()}")
        present = {**packages.unfinished, **packages.installed}.get(name)  # which stays at its version
        requests = [f"{name}={present}" if present in [offer.version for offer in offers] else name]
        requests += [one for one in _recommended(platform) if one not in packages.installed and packages.offers(one)]
        if not packages.may_install(requests):
            return
        coming = Docker(coming_version=versions.find(offers[0].version))
        file = daemon_json.edit_runtime(run, coming, request, None, for_docker)
        if not run.check_mode:
            interrupted.begin("docker", [])
        packages.install(requests)
    if not platform.system.uses_apt:  # an RPM enables nothing
        units.enable(run, Docker.unit, Docker.unit.state())
    if not (run.check_mode or platform.is_image or Docker.unit.state().active):
        try:
            Docker.unit.require("start")
        except GpufleetError as error:
            file.restore()
            raise GpufleetError(f"{file.path} was restored, because {error}") from error
    if not run.check_mode:
        interrupted.end("docker")


def list_needs(platform: Platform, settings: EngineSettings) -> dict[str, Any]:
    names = [_PACKAGES[platform.system.family], *_recommended(platform)]
    return needs_rules.of_role(platform.system, platform.architecture, _repositories(platform, settings), names)


def docker_repository(system: Distribution, machine: str, site: Overrides) -> Repository:
    base = site.url.rstrip("/") or "https://download.docker.com/linux/rhel"
    url = f"{base}/{system.release}/{machine}/stable"
    return with_overrides(Repository("docker-ce", url, f"{base}/gpg", _KEY, "gpu_runtime_docker"), site)


def _repositories(platform: Platform, settings: EngineSettings) -> list[Repository]:
    if platform.system.family != "el":
        return []
    site = Overrides(settings.docker_repo_url, settings.docker_key_url, settings.docker_key_fingerprint)
    return [docker_repository(platform.system, platform.architecture, site)]


def _recommended(platform: Platform) -> list[str]:
    names = []
    if platform.system.repository == "debian13":
        names.append("docker-cli")
    if platform.system.uses_apt and (platform.is_image or files.peek("/sys/module/apparmor/parameters/enabled") == "Y"):
        names.append("apparmor")  # without its parser, AppArmor stops every container
    return names
