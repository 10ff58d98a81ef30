"""What is known of each host of the cluster, before there is a plan."""

from __future__ import annotations

from dataclasses import dataclass

from ..conf.gres_request_rules import Discovery
from ..name_rules import Slurmd
from .member_rules import Member
from .spread_rules import Digest


@dataclass(frozen=True)
class Host(Member):
    """A member, with what it has said of itself."""

    host_name: str
    uses_apt: bool
    has_cgroup_v2: bool
    memory_mib: int
    discovered: Discovery

    version: str | None  # of Slurm; after a preview of the installation, the one that it would have
    is_installed: bool
    lacks_software: bool  # a part of Slurm, its NVML plugin or this release's node tool
    has_spank_plugin: bool  # built from this source, for this version

    copies: dict[str, Digest]
    own_gres: str | None  # the text of its gres.conf; the plan drops one that it has from the controller
    keys: dict[str, str]  # the digest of each kind
    is_configless: bool
    lacks_scripts: bool

    slurmd: Slurmd
    runs_slurmd: bool
    runs_slurmctld: bool
    slurmd_is_waiting: bool  # it is meant to run, and does not
    munge_is_waiting: bool
    has_job_modes: bool  # a job has set a GPU's compute mode
    is_regrouped: bool  # its MIG layout has changed, and it has no jobs

    @property
    def will_run_slurmd(self) -> bool:
        return self.runs_slurmd or self.slurmd_is_waiting

    def needs_installing(self, *, wants_spank: bool) -> bool:
        return self.lacks_software or (wants_spank and not self.has_spank_plugin)
