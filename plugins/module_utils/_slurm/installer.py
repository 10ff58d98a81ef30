"""Installing the parts of Slurm that a host lacks, from the distribution or from the site's own packages."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from .._base import commands, interrupted, versions
from .._base.errors import GpufleetError
from .._base.run import Run
from .._packages import apt, needs_rules, repository_rules
from .._packages.package_session import session
from .._packages.packages import Packages, epel
from .._system import systemd, units
from .._system.platform import Platform
from . import copies, release_rules
from . import daemons as slurm
from .job_mode import spank

_PROGRAMS = {"client": "sinfo", "node": "slurmd", "controller": "slurmctld"}
_DEBS = {"client": "slurm-client", "node": "slurmd", "controller": "slurmctld", "headers": "libslurm-dev"}
_RPMS = {"client": "slurm", "node": "slurm-slurmd", "controller": "slurm-slurmctld", "headers": "slurm-devel"}
_NVML_PLUGIN = "slurm-wlm-nvml-plugin"


class Installer:
    """`source` holds the role's variables for packages and their repository."""

    def __init__(self, run: Run, here: Platform, source: Mapping[str, Any], host: Mapping[str, Any]) -> None:
        self.run, self.here, self.host = run, here, host
        self.stock = _DEBS if here.system.uses_apt else _RPMS
        self.own = {part: names for part, names in source["packages"].items() if names}
        self.repositories = (
            [
                repository_rules.slurm(
                    repository_rules.Overrides(source["repo_url"], source["key_url"], source["key_fingerprint"])
                )
            ]
            if source["repo_url"]
            else []
        )
        wanted = {"client": True, "node": host["is_node"], "controller": host["is_controller"]}
        self.missing = [part for part, name in _PROGRAMS.items() if wanted[part] and not slurm.program(name)]
        self.version = slurm.version()
        self.samples = self._interrupted()
        own_packages = [name.partition("=")[0] for part in _PROGRAMS if wanted[part] for name in self._names(part)]
        if self.samples is not None or apt.is_half_installed(*own_packages):
            self.missing = [part for part in _PROGRAMS if wanted[part]]

    def ensure(self, controller_version: str | None, builds_plugin: bool) -> None:
        """Afterwards `version` is the one that the host has, or in check mode would have."""
        release_rules.check(controller_version, self.version, is_installed=True)
        if not (self.missing or builds_plugin or self.host["autodetect"] == "nvml"):
            return
        with session(self.run, self.here) as packages:
            requests = self._requests(packages, builds_plugin)
            if not requests:
                return
            coming = self._coming_version(packages, requests)
            release_rules.check(controller_version, coming, is_installed=False)
            self._tend(packages)
            self._install(packages, requests)
        slurm.forget_programs()
        self.version = slurm.version() or coming
        if not self.run.check_mode:
            self._check_result(controller_version)
        self._enable()
        if not self.run.check_mode:
            interrupted.end("slurm")

    def list_needs(self, builds_plugin: bool) -> dict[str, Any]:
        with session(self.run, self.here) as packages:
            requests = self._requests(packages, builds_plugin)
        sources = [*epel(self.here), *self.repositories] if requests else []
        return needs_rules.of_role(self.here.system, self.here.architecture, sources, requests)

    def offered_version(self) -> str | None:
        with session(self.run, self.here) as packages:
            return self._coming_version(packages, self._requests(packages, builds_plugin=False))

    def _interrupted(self) -> list[str] | None:
        """The files that were not there before it began. None too where the site has set Slurm up since."""
        if (samples := interrupted.details_of("slurm")) is None:
            return None
        is_running = slurm.is_running(slurm.NODE) or slurm.is_running(slurm.CONTROLLER)
        if not is_running and (self.own or slurm.prefix() == "/usr"):
            return samples
        if not self.run.check_mode:
            interrupted.end("slurm")
        return None

    def _names(self, part: str) -> list[str]:
        return list(self.own.get(part) or [self.stock[part]])

    def _requests(self, packages: Packages, builds_plugin: bool) -> list[str]:
        has_client = self.stock["client"] in {**packages.installed, **packages.unfinished} or self.samples is not None
        is_packaged = not self.version or (has_client and slurm.prefix() == "/usr")
        parts = [*self.missing, "headers"] if builds_plugin and not spank.has_headers(self.version) else self.missing
        if lacking := [part for part in parts if part not in self.own and (self.own or not is_packaged)]:
            raise GpufleetError(
                f"Slurm here is not the distribution's, and lacks its part `{lacking[0]}`. Install that from the same "
                f"build, or name its packages under {lacking[0]} in slurm_gpu_packages."
            )
        requests = [name for part in parts for name in self._names(part)]
        if self.missing and "munge" not in packages.installed:
            requests.append("munge")
        wants_nvml = self.host["is_node"] and self.host["autodetect"] == "nvml" and not slurm.has_nvml()
        if wants_nvml and is_packaged and self.here.system.uses_apt and not self.own:
            requests.append(_NVML_PLUGIN)
        if builds_plugin:
            requests += spank.compiler_needs(self.here.system.uses_apt)
        return list(dict.fromkeys(requests))

    def _coming_version(self, packages: Packages, requests: Sequence[str]) -> str | None:
        """The site's repository is tried on a scratch copy, so that a refusal leaves the sources as they were."""
        if self.repositories and not packages.run.check_mode:
            with session(Run(check_mode=True), self.here) as trial:
                return self._coming_version(trial, requests)
        self._tend(packages)
        packages.require_offers(
            [request.partition("=")[0] for request in requests],
            "Enable one that does, set slurm_gpu_repo_url, or install Slurm yourself first",
        )
        changes = dict(packages.planned(requests))
        moved = [
            name
            for name, version in changes.items()
            if "slurm" in name and versions.parse(packages.installed.get(name, version)) != versions.parse(version)
        ]
        if moved and (slurm.is_running(slurm.NODE) or slurm.is_running(slurm.CONTROLLER)):
            raise GpufleetError(
                f"Installing {' '.join(requests)} would move {moved[0]} from {packages.installed[moved[0]]} to "
                f"{changes[moved[0]]}, so it was not done. Name this host's version in slurm_gpu_packages."
            )
        if self.version and not moved:
            return self.version
        return versions.find(changes.get(moved[0] if moved else requests[0].partition("=")[0]) or "")

    def _tend(self, packages: Packages) -> None:
        packages.assume_tended()
        for repository in self.repositories:
            if not any(f"gpufleet-{repository.name}." in path for path in packages.run.written):
                packages.tend(repository, needed=True)

    def _install(self, packages: Packages, requests: Sequence[str]) -> None:
        packages.offer_from_epel([request.partition("=")[0] for request in requests])
        if not packages.may_install(requests):
            raise GpufleetError(f"Slurm cannot be set up here yet. Pending is {self.run.pending.pop()}")
        config = copies.config_path(self.host)
        samples = [path for path in (config, copies.path_of("cgroup.conf", config)) if not os.path.exists(path)]
        if self.run.check_mode or not self.missing:
            packages.install(requests, start_services=False)
            return
        interrupted.begin("slurm", samples := samples if self.samples is None else self.samples)
        packages.install(requests, start_services=False)
        for path in filter(os.path.exists, samples):  # EPEL's packages bring a cluster of localhost
            # After an interruption, only rpm can tell its file from one that the site has written since.
            if self.samples is None or commands.run(["rpm", "--verify", "--file", path]).ok:
                os.rename(path, f"{path}.sample")

    def _check_result(self, controller_version: str | None) -> None:
        if lacking := [part for part in self.missing if not slurm.program(_PROGRAMS[part])]:
            raise GpufleetError(
                f"{' '.join(self._names(lacking[0]))} is installed, and {_PROGRAMS[lacking[0]]} is neither on the PATH "
                "nor named by a unit of systemd's. Correct slurm_gpu_packages."
            )
        release_rules.check(controller_version, self.version, is_installed=True)

    def _enable(self) -> None:
        """Debian's own packages enable their units, and no others do."""
        if not self.missing or (self.here.system.uses_apt and not self.own):
            return
        daemons = [systemd.Unit(f"{_PROGRAMS[part]}.service") for part in self.missing if part != "client"]
        for unit in daemons if self.here.system.uses_apt else [slurm.MUNGE, *daemons]:
            units.enable(self.run, unit, unit.state())
