"""Describes a host for the cluster's plan."""

from __future__ import annotations

import os
from contextlib import suppress

from ..._base.errors import GpufleetError
from ..._base.run import Run
from ..._system import node_tool, topology
from ..._system.own_names import MIG_CHANGED
from ..._system.platform import Platform
from .. import copies, daemons, identity, keys, scripts
from ..conf import gres_edit
from ..conf.document_text import Document
from ..conf.gres_request_rules import Discovery
from ..job_mode import spank, switching
from ..name_rules import Slurmd
from ..software import Software
from .host_rules import Host
from .member_rules import Member, Supplies

_NO_NODE = Discovery(
    gpus=[],
    detected_names=[],
    problem="it is no node",
    numa_is_socket=False,
    has_nvml=False,
    sockets=0,
    cores_per_socket=0,
    threads_per_core=0,
)


def as_result(run: Run, platform: Platform, member: Member, supplies: Supplies) -> dict[str, Host]:
    return {"description": describe(run, platform, member, supplies)}


def describe(run: Run, platform: Platform, member: Member, supplies: Supplies) -> Host:
    """Describe this host, and install nothing. It needs no other host's variables, and no controller."""
    software = Software(run, platform, member, supplies)
    config, is_node = copies.config_path(member), member.is_node
    has_process = is_node and daemons.is_running(daemons.NODE)
    is_unconfigured = has_process and daemons.is_unconfigured()
    runs_slurmd = has_process and not is_unconfigured
    is_waiting = is_unconfigured or (is_node and daemons.is_waiting(daemons.NODE))
    return Host(
        **vars(member),
        host_name=daemons.host_name(),
        uses_apt=platform.system.uses_apt,
        has_cgroup_v2=os.path.exists("/sys/fs/cgroup/cgroup.controllers"),
        memory_mib=topology.memory_mib(),
        discovered=gres_edit.discover() if is_node else _NO_NODE,
        version=software.version,
        is_installed=not software.missing,
        lacks_software=bool(software.missing) or software.lacks_nvml() or (is_node and not node_tool.is_current()),
        has_spank_plugin=spank.is_current(supplies.spank_source, software.version),
        copies=copies.survey(config),
        own_gres=_gres_text(config) if is_node else None,
        keys=keys.digests(config),
        is_configless=is_node and (daemons.has_config_server() or (runs_slurmd and not os.path.exists(config))),
        lacks_scripts=is_waiting and _lacks_scripts(config),
        slurmd=identity.describe(config) if is_node else Slurmd(),
        runs_slurmd=runs_slurmd,
        runs_slurmctld=daemons.is_running(daemons.CONTROLLER),
        slurmd_is_waiting=is_waiting,
        munge_is_waiting=daemons.is_waiting(daemons.MUNGE),
        has_job_modes=switching.is_any_set(),
        is_regrouped=os.path.exists(MIG_CHANGED) and not daemons.has_jobs(),
    )


def _gres_text(config: str) -> str | None:
    path = copies.path_of("gres.conf", config)
    with suppress(GpufleetError):
        if os.path.exists(path):
            return Document(path, copies.read).flattened()
    return None


def _lacks_scripts(config: str) -> bool:
    try:
        return bool(scripts.missing(Document(config, copies.read), os.path.dirname(config)))
    except GpufleetError:
        return False
