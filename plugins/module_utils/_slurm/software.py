"""Finds the parts of Slurm that a host lacks, without opening its package manager."""

from __future__ import annotations

from .._base import interrupted
from .._base.run import Run
from .._packages import apt
from .._system.platform import Platform
from . import daemons
from .cluster.member_rules import Member, Supplies

PROGRAMS = {"client": "sinfo", "node": "slurmd", "controller": "slurmctld"}
_DEBS = {"client": "slurm-client", "node": "slurmd", "controller": "slurmctld", "headers": "libslurm-dev"}
_RPMS = {"client": "slurm", "node": "slurm-slurmd", "controller": "slurm-slurmctld", "headers": "slurm-devel"}


class Software:
    def __init__(self, run: Run, platform: Platform, member: Member, supplies: Supplies) -> None:
        self.run, self.platform, self.member, self.supplies = run, platform, member, supplies
        self.stock = _DEBS if platform.system.uses_apt else _RPMS
        self.sites_packages = {part: names for part, names in supplies.source.packages.items() if names}
        self.version = daemons.version()
        self.samples = self._samples_of_interrupted_install()
        is_wanted = {"client": True, "node": member.is_node, "controller": member.is_controller}
        wanted = [part for part in PROGRAMS if is_wanted[part]]
        packages = [name.partition("=")[0] for part in wanted for name in self.packages_of(part)]
        is_unfinished = self.samples is not None or apt.is_half_installed(*packages)
        self.missing = [part for part in wanted if is_unfinished or not daemons.program(PROGRAMS[part])]

    def packages_of(self, part: str) -> list[str]:
        return list(self.sites_packages.get(part) or [self.stock[part]])

    def lacks_nvml(self) -> bool:
        return self.member.is_node and self.member.settings.autodetect == "nvml" and not daemons.has_nvml()

    def _samples_of_interrupted_install(self) -> list[str] | None:
        """List the files that were not there before it. Give None if there was none, or the site has set Slurm up."""
        samples = interrupted.details_of("slurm")
        if samples is None:
            return None
        if not daemons.is_any_running() and (self.sites_packages or daemons.prefix() == "/usr"):
            return samples
        if not self.run.check_mode:
            interrupted.end("slurm")
        return None
