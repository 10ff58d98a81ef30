"""The slurm_gpu role's first steps: the software on each host, and a description of the host for the plan."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ..._base import state_file
from ..._base.errors import GpufleetError
from ..._base.run import Run
from ..._system import node_tool, platform, topology
from .. import copies, daemons, identity, image, keys, scripts
from ..conf import gres_edit
from ..conf.document_text import Document
from ..installer import Installer
from ..job_mode import spank, switching

REGROUPED = f"{state_file.DIRECTORY}/mig-changed"  # from a change of MIG layout until Slurm has it


def release(run: Run, options: Mapping[str, Any]) -> dict[str, Any]:
    """On the controller, before any host installs Slurm: the version that it has, or will get."""
    if version := daemons.version():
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
        image.check(run, options)
    installer.ensure(options["controller_version"], builds)
    config = copies.config_path(own)
    if own["is_node"]:
        node_tool.install(run, options["tool"])
    if builds:
        spank.build(run, options["spank_source"], installer.version)
    if here.is_image:
        image.ensure(run, here, config, options)
        return {}
    software = {"version": installer.version, "is_installed": not (installer.missing and run.check_mode)}
    return {"host": {**own, **software, "uses_apt": here.system.uses_apt, **_describe(config, own["is_node"])}}


def _describe(config: str, is_node: bool) -> dict[str, Any]:
    has_process = is_node and daemons.is_running(daemons.NODE)
    is_unconfigured = has_process and daemons.is_unconfigured()
    runs_slurmd, gres_text = has_process and not is_unconfigured, None
    is_waiting = is_unconfigured or (is_node and daemons.is_waiting(daemons.NODE))
    with suppress(GpufleetError):
        path = copies.path_of("gres.conf", config)
        gres_text = Document(path, copies.read).flattened() if is_node and os.path.exists(path) else None
    lacks_scripts = False
    with suppress(GpufleetError):
        if is_waiting:
            lacks_scripts = bool(scripts.missing(Document(config, copies.read), os.path.dirname(config)))
    return {
        "host_name": daemons.host_name(),
        "slurmd": identity.describe(config) if is_node else None,
        "copies": copies.survey(config),
        "keys": keys.digests(config),
        "is_configless": is_node and (daemons.has_config_server() or (runs_slurmd and not os.path.exists(config))),
        "runs_slurmd": runs_slurmd,
        "runs_slurmctld": daemons.is_running(daemons.CONTROLLER),
        "will_run_slurmd": runs_slurmd or is_waiting,
        "is_waiting": is_waiting,
        "lacks_scripts": lacks_scripts,
        "munge_is_waiting": daemons.is_waiting(daemons.MUNGE),
        "cgroup_v2": os.path.exists("/sys/fs/cgroup/cgroup.controllers"),
        "memory_mib": topology.memory_mib(),
        "discovered": gres_edit.discover() if is_node else None,
        "gres_text": gres_text,
        "has_job_modes": switching.is_any_set(),
        "is_regrouped": os.path.exists(REGROUPED) and not daemons.has_jobs(),
    }
