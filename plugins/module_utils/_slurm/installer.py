"""Installs the parts of Slurm that a host lacks, from the distribution or from the site's own packages."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace

from .._base import commands, interrupted, versions
from .._base.errors import GpufleetError
from .._base.run import Run
from .._packages import needs_rules, repository_rules
from .._packages.package_session import session
from .._packages.packages import Packages, epel
from .._system import node_tool, systemd, units
from .._system.platform import Platform
from . import copies, daemons, release_rules
from .cluster import host
from .cluster.host_rules import Host
from .cluster.member_rules import Member, Supplies
from .job_mode import spank
from .software import PROGRAMS, Software

_NVML_PLUGIN = "slurm-wlm-nvml-plugin"


def controllers_release(platform: Platform, member: Member, supplies: Supplies) -> dict[str, str | None]:
    """Give the version that the controller has, or will get. It is asked before any host installs Slurm."""
    if version := daemons.version():
        return {"version": version}
    if not member.is_in_play:
        raise GpufleetError(
            f"Slurm is not installed on Slurm's controller, {member.name}, which is not in this run. Add that host to "
            "--limit, and to the first batch."
        )
    return {"version": Installer(Run(check_mode=True), platform, member, supplies).offered_version()}


def install_on_host(
    run: Run,
    platform: Platform,
    member: Member,
    supplies: Supplies,
    *,
    controller_version: str | None,
    wants_spank: bool,
    discovers: bool = False,
) -> dict[str, Host]:
    """Install what a host of the cluster lacks, and describe it as it then is."""
    installer = Installer(run, platform, member, supplies)
    installer.ensure(controller_version, wants_spank=wants_spank)
    if platform.lists_needs:
        if discovers and member.is_node and not commands.which("ibnetdiscover"):  # which this role never installs
            run.needs.append(needs_rules.of_role(platform.system, platform.architecture, [], ["infiniband-diags"]))
        return {}
    described = host.describe(run, platform, member, supplies)
    is_installed = not (installer.missing and run.check_mode)
    return {"description": replace(described, version=installer.version, is_installed=is_installed)}


class Installer(Software):
    @property
    def repositories(self) -> list[repository_rules.Repository]:
        settings = self.supplies.source
        if not settings.repo_url:
            return []
        site = repository_rules.Overrides(settings.repo_url, settings.key_url, settings.key_fingerprint)
        stock = repository_rules.Repository("slurm", site.url.rstrip("/"), "", "", "slurm_gpu")
        return [repository_rules.with_overrides(stock, site)]

    def ensure(self, controller_version: str | None, *, wants_spank: bool) -> None:
        """Install Slurm, the node tool and the plugin. `version` is then what the host has, or would have."""
        builds_plugin = wants_spank and not spank.is_current(self.supplies.spank_source, self.version)
        if self.platform.lists_needs:
            self._list_needs(builds_plugin=builds_plugin)
            return
        release_rules.check(controller_version, self.version, is_installed=True)
        if self.missing or builds_plugin or self.lacks_nvml():
            self._ensure_packages(controller_version, builds_plugin=builds_plugin)
        if self.member.is_node:
            node_tool.install(self.run, self.platform.situation.progress)
        if builds_plugin:
            spank.build(self.run, self.supplies.spank_source, self.version)

    def offered_version(self) -> str | None:
        with session(self.run, self.platform) as packages:
            return self._coming_version(packages, self._requests(packages, builds_plugin=False))

    def _list_needs(self, *, builds_plugin: bool) -> None:
        with session(self.run, self.platform) as packages:
            requests = self._requests(packages, builds_plugin=builds_plugin)
        sources = [*epel(self.platform), *self.repositories] if requests else []
        self.run.needs.append(needs_rules.of_role(self.platform.system, self.platform.architecture, sources, requests))

    def _ensure_packages(self, controller_version: str | None, *, builds_plugin: bool) -> None:
        with session(self.run, self.platform) as packages:
            requests = self._requests(packages, builds_plugin=builds_plugin)
            if not requests:
                return
            coming = self._coming_version(packages, requests)
            release_rules.check(controller_version, coming, is_installed=False)
            self._add_repository(packages)
            self._install(packages, requests)
        daemons.forget_programs()
        self.version = daemons.version() or coming
        if not self.run.check_mode:
            self._check_result(controller_version)
        self._enable()
        if not self.run.check_mode:
            interrupted.end("slurm")

    def _requests(self, packages: Packages, *, builds_plugin: bool) -> list[str]:
        has_client = self.stock["client"] in {**packages.installed, **packages.unfinished} or self.samples is not None
        is_packaged = not self.version or (has_client and daemons.prefix() == "/usr")
        parts = [*self.missing, "headers"] if builds_plugin and not spank.has_headers(self.version) else self.missing
        if lacking := [
            part for part in parts if part not in self.sites_packages and (self.sites_packages or not is_packaged)
        ]:
            raise GpufleetError(
                f"Slurm here is not the distribution's, and lacks its part `{lacking[0]}`. Install that part from the "
                f"same build, or name its packages under {lacking[0]} in slurm_gpu_packages."
            )
        requests = [name for part in parts for name in self.packages_of(part)]
        if self.missing and "munge" not in packages.installed:
            requests.append("munge")
        if self.lacks_nvml() and is_packaged and self.platform.system.uses_apt and not self.sites_packages:
            requests.append(_NVML_PLUGIN)
        if builds_plugin:
            requests += spank.compiler_needs(uses_apt=self.platform.system.uses_apt)
        return list(dict.fromkeys(requests))

    def _coming_version(self, packages: Packages, requests: Sequence[str]) -> str | None:
        """Find the version that would come, from a scratch copy of the sources, which a refusal must not change."""
        if self.repositories and not packages.run.check_mode:
            with session(Run(check_mode=True), self.platform) as trial:
                return self._coming_version(trial, requests)
        self._add_repository(packages)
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
        if moved and daemons.is_any_running():
            raise GpufleetError(
                f"Installing {' '.join(requests)} would move {moved[0]} from {packages.installed[moved[0]]} to "
                f"{changes[moved[0]]}, so it was not done. Name this host's version in slurm_gpu_packages."
            )
        if self.version and not moved:
            return self.version
        return versions.find(changes.get(moved[0] if moved else requests[0].partition("=")[0]) or "")

    def _add_repository(self, packages: Packages) -> None:
        packages.assume_sources_cleared()
        for repository in self.repositories:
            if not any(f"gpufleet-{repository.name}." in path for path in packages.run.written):
                packages.ensure_repository(repository, needed=True)

    def _install(self, packages: Packages, requests: Sequence[str]) -> None:
        packages.offer_from_epel([request.partition("=")[0] for request in requests])
        if not packages.may_install(requests):
            raise GpufleetError(f"Slurm cannot be set up here yet. This has to wait: {self.run.pending.pop()}")
        config = copies.config_path(self.member)
        samples = [path for path in (config, copies.path_of("cgroup.conf", config)) if not os.path.exists(path)]
        if self.run.check_mode or not self.missing:
            packages.install(requests, start_services=False)
            return
        if self.samples is not None:
            samples = self.samples
        interrupted.begin("slurm", samples)
        packages.install(requests, start_services=False)
        for path in filter(os.path.exists, samples):  # EPEL's packages bring a cluster of localhost
            # After an interruption, only rpm can tell its file from one that the site has written since.
            if self.samples is None or commands.run(["rpm", "--verify", "--file", path]).ok:
                os.rename(path, f"{path}.sample")

    def _check_result(self, controller_version: str | None) -> None:
        if lacking := [part for part in self.missing if not daemons.program(PROGRAMS[part])]:
            raise GpufleetError(
                f"{' '.join(self.packages_of(lacking[0]))} is installed, and {PROGRAMS[lacking[0]]} is neither on "
                "the PATH nor named by a unit of systemd's. Correct slurm_gpu_packages."
            )
        release_rules.check(controller_version, self.version, is_installed=True)

    def _enable(self) -> None:
        """Enable the new daemons' units. Only Debian's own packages do that themselves."""
        if not self.missing or (self.platform.system.uses_apt and not self.sites_packages):
            return
        own_units = [systemd.Unit(f"{PROGRAMS[part]}.service") for part in self.missing if part != "client"]
        for unit in own_units if self.platform.system.uses_apt else [daemons.MUNGE, *own_units]:
            units.enable(self.run, unit, unit.state())
