"""The bright role's steps on the head node, in their order."""

from __future__ import annotations

import sys
from typing import Any

from .._base.run import Run
from .._packages import site_packages
from .._registry.api import registry_rules
from .._registry.settings import RegistrySettings
from .._system.settings import SharedSettings
from .._system.situation import Situation
from . import category, image, moves, nodes, pxe, request_rules, slurm, update, wizards
from .cmsh import Cmsh
from .request_rules import Image
from .settings import BrightSettings


def prepare(
    run: Run, shared: SharedSettings, situation: Situation, settings: BrightSettings, registry: RegistrySettings
) -> dict[str, Any]:
    """Refuse whatever can be refused, and then unpack the image."""
    request_rules.check(settings)
    if settings.registry == "bright":
        registry_rules.images(registry.images)
    cmsh = Cmsh()
    category.plan(Run(), cmsh, settings)
    category.warn_of_other_users(run, cmsh, settings)
    if settings.slurm:
        slurm.check(cmsh, settings)
    pxe.addresses(settings, request_rules.node_names(settings))
    new_nodes = nodes.new_nodes(cmsh, settings)
    unpacked = image.unpack(run, cmsh, settings, situation, shared.image_kernel)
    return {"image": unpacked, "new_nodes": new_nodes, "python": sys.executable, "packages": _packages(cmsh, settings)}


def add_packages(run: Run, shared: SharedSettings, packages: list[str]) -> None:
    """Install packages within the image."""
    site_packages.ensure(run, packages, shared.package_lock_timeout, start_services=False)


def configure(
    run: Run,
    shared: SharedSettings,
    settings: BrightSettings,
    registry: RegistrySettings,
    own_registry: registry_rules.Registry | None,
    built: Image,
    addresses: dict[str, str],
    *,
    default_runtime: bool | None,
) -> dict[str, list[str]]:
    cmsh = Cmsh()
    image.edit(run, settings, built, own_registry, default_runtime=default_runtime)
    image.register(run, cmsh, settings, built)
    category.ensure(run, cmsh, settings)
    packages = _packages(cmsh, settings)
    if settings.kubernetes and cmsh.version < (10,):
        packages.append("cm-docker")
    site_packages.ensure(run, packages, shared.package_lock_timeout)
    if settings.slurm:
        slurm.ensure(run, cmsh, settings)
    if bmcs := pxe.addresses(settings, request_rules.node_names(settings)):
        # `assign` asks again, since the BMCs take time and jobs may start.
        held = moves.held(Run(), cmsh, settings, drained_by_site=shared.drained_by_site)
        pxe.set_boot(run, settings, [name for name in bmcs if name not in held])
    assigned = nodes.assign(run, cmsh, settings, addresses, drained_by_site=shared.drained_by_site)
    if settings.bmc_reset:
        pxe.reset(run, settings, assigned)
    # These need the nodes to be in their category.
    if settings.kubernetes:
        wizards.kubernetes(run, cmsh, settings)
    if settings.registry == "bright":
        wizards.registry(run, cmsh, settings, registry, shared.package_lock_timeout)
    return {"imageupdate": update.sync(run, cmsh, settings, built)}


def _packages(cmsh: Cmsh, settings: BrightSettings) -> list[str]:
    """List Bright's packages that both the head node and the image get."""
    if not settings.singularity:
        return []
    return ["cm-singularity" if cmsh.is_before_9 else "cm-apptainer"]
