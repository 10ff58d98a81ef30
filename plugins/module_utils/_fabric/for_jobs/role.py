"""The half of the role gpu_fabric that shapes what a job finds on a node."""

from __future__ import annotations

import os

from ..._apptainer.api import nccl_mount
from ..._base.run import Run
from ..._system.platform import Platform
from . import cdi, imex, imex_rules, locked_memory, nccl, paths, refresh_units
from .nccl_text import HCA
from .settings import JobSettings


def before_driver(run: Run, platform: Platform, settings: JobSettings) -> bool:
    """Give IMEX its list of nodes, so that the driver's role can start it. Say whether it has one, or would have."""
    imex_rules.check(settings.imex_nodes, ["each of gpu_fabric_imex_nodes"] * len(settings.imex_nodes))
    if settings.nccl_conf:
        nccl.asked(platform, settings)  # so that a wrong variable is refused before the driver is installed
    if platform.lists_needs:
        return False
    if settings.imex_nodes:
        return imex.ensure(run, platform, settings)
    imex.drop(run)
    return False


def ensure(run: Run, platform: Platform, settings: JobSettings, *, follows_engines: bool = False) -> None:
    """Do the rest. With `follows_engines`, gpu_runtime has just had Docker's limit in its own edit."""
    if platform.lists_needs:
        return
    names_rails = settings.nccl_conf and HCA not in nccl.asked(platform, settings)
    if settings.unlimited_memlock:
        locked_memory.lift(run, platform, does_docker=not follows_engines)
    else:
        locked_memory.drop(run)

    # First, since an edit of nccl.conf starts the unit, which must not go by earlier variables.
    is_followed = settings.cdi or names_rails
    if is_followed or (settings.nccl_conf and os.path.isfile(paths.REFRESH_OPTIONS) and not run.prunes):
        refresh_units.set_options(run, keeps_spec=settings.cdi, names_rails=names_rails)
    if not is_followed:
        refresh_units.drop(run)

    if settings.nccl_conf:
        nccl.ensure(run, platform, settings)
        nccl_mount.add(run)
    else:
        _drop_nccl(run)
        if settings.nccl_settings or settings.nccl_socket_interfaces:
            run.pending.append(
                f"writing the keys for {paths.NCCL_CONF}, since gpu_fabric_nccl_conf is false. Set it to true."
            )
    if not settings.cdi:
        cdi.drop(run)
    elif not platform.is_image:
        cdi.refresh(run)
    if is_followed:
        refresh_units.install(run, platform)


def drop(run: Run, platform: Platform) -> None:
    """Deal with the leftovers on a node that no longer gets the role."""
    if platform.lists_needs:
        return
    refresh_units.drop(run)
    cdi.drop(run)
    _drop_nccl(run)
    locked_memory.drop(run)
    imex.drop(run)


def _drop_nccl(run: Run) -> None:
    nccl_mount.drop(run)
    nccl.drop(run)
