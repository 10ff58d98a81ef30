"""The slurm_gpu role's first steps: the software on each host, and a description of the host for the plan."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from .._errors import GpufleetError
from .._formats.slurm_document import Document
from .._host import slurm, state_file, topology
from . import (
    job_mode,
    node_tool,
    platform,
    slurm_copies,
    slurm_gres,
    slurm_identity,
    slurm_image,
    slurm_keys,
    slurm_scripts,
    spank,
)
from .run import Run
from .slurm_packages import Installer

REGROUPED = f"{state_file.DIRECTORY}/mig-changed"  # from a change of MIG layout until Slurm has it


def release(run: Run, options: Mapping[str, Any]) -> dict[str, Any]:
    """On the controller, before any host installs Slurm: the version that it has, or will get."""
    if version := slurm.version():
        return {"version": version}
    if not options["host"]["is_in_play"]:
        raise GpufleetError("The controller has no Slurm. Add it to --limit, and to the first batch.")
    here = platform.enter(options["platform"])
    return {"version": Installer(Run(check_mode=True), here, options["source"], options["host"]).offered_version()}


def prepare(run: Run, options: Mapping[str, Any]) -> dict[str, Any]:
    here, own, cluster = platform.enter(options["platform"]), options["host"], options["cluster"]
    installer = Installer(run, here, options["source"], own)
    builds = cluster["spank"] and not spank.is_current(options["spank_source"], installer.version)
    if here.lists_needs:
        return {"needs": installer.list_needs(builds)}
    if here.is_image:
        slurm_image.check(run, options)
    installer.ensure(options["controller_version"], builds)
    config = slurm_copies.config_path(own)
    if own["is_node"]:
        node_tool.install(run, options["tool"])
    if builds:
        spank.build(run, options["spank_source"], installer.version)
    if here.is_image:
        slurm_image.ensure(run, here, config, options)
        return {}
    software = {"version": installer.version, "is_installed": not (installer.missing and run.check_mode)}
    return {"host": {**own, **software, "uses_apt": here.system.uses_apt, **_describe(config, own["is_node"])}}


def _describe(config: str, is_node: bool) -> dict[str, Any]:
    has_process = is_node and slurm.is_running(slurm.NODE)
    is_unconfigured = has_process and slurm.is_unconfigured()
    runs_slurmd, gres_text = has_process and not is_unconfigured, None
    is_waiting = is_unconfigured or (is_node and slurm.is_waiting(slurm.NODE))
    with suppress(GpufleetError):
        path = slurm_copies.path_of("gres.conf", config)
        gres_text = Document(path, slurm_copies.read).flattened() if is_node and os.path.exists(path) else None
    lacks_scripts = False
    with suppress(GpufleetError):
        if is_waiting:
            lacks_scripts = bool(slurm_scripts.missing(Document(config, slurm_copies.read), os.path.dirname(config)))
    return {
        "host_name": slurm.host_name(),
        "slurmd": slurm_identity.describe(config) if is_node else None,
        "copies": slurm_copies.survey(config),
        "keys": slurm_keys.digests(config),
        "is_configless": is_node and (slurm.has_config_server() or (runs_slurmd and not os.path.exists(config))),
        "runs_slurmd": runs_slurmd,
        "runs_slurmctld": slurm.is_running(slurm.CONTROLLER),
        "will_run_slurmd": runs_slurmd or is_waiting,
        "is_waiting": is_waiting,
        "lacks_scripts": lacks_scripts,
        "munge_is_waiting": slurm.is_waiting(slurm.MUNGE),
        "cgroup_v2": os.path.exists("/sys/fs/cgroup/cgroup.controllers"),
        "memory_mib": topology.memory_mib(),
        "discovered": slurm_gres.discover() if is_node else None,
        "gres_text": gres_text,
        "has_job_modes": job_mode.is_any_set(),
        "is_regrouped": os.path.exists(REGROUPED) and not slurm.has_jobs(),
    }
