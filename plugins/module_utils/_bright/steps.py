"""The bright role's steps on the head node, in their order."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

from .._base.run import Run
from .._packages import site_packages
from .._registry.api import registry_rules
from . import category, image, moves, nodes, pxe, slurm, update, wizards
from . import request_rules as rules
from .cmsh import Cmsh


def prepare(run: Run, options: Mapping[str, Any]) -> dict[str, Any]:
    """Whatever can be refused is refused before the image is unpacked."""
    rules.check(settings := options["settings"])
    registry_rules.images(options["images"])
    cmsh = Cmsh()
    category.plan(Run(), cmsh, settings)
    category.warn_of_other_users(run, cmsh, settings)
    if settings["slurm"]:
        slurm.check(cmsh, settings)
    pxe.addresses(settings, options["bmc_password"], rules.nodes(settings))
    found = nodes.survey(cmsh, settings)
    default = options["default_runtime"]
    if default is None and (settings["kubernetes"] or settings["slurm"]):
        default = settings["kubernetes"]  # under Slurm alone, containers would take GPUs behind its back
    containers = ["cm-singularity" if cmsh.version < (9,) else "cm-apptainer"] * settings["singularity"]
    return {
        "image": image.unpack(run, cmsh, settings),
        "nodes": found,
        "python": sys.executable,
        "default_runtime": "auto" if default is None else default,
        "packages": containers,
    }


def add_packages(run: Run, options: Mapping[str, Any]) -> None:
    """Within the image."""
    site_packages.ensure(run, options["packages"], options["lock_timeout"], start_services=False)


def configure(run: Run, options: Mapping[str, Any]) -> dict[str, Any]:
    settings, cmsh, password = options["settings"], Cmsh(), options["bmc_password"]
    built = {**options["image"], "kernel": settings["built_kernel"] or options["image"]["kernel"]}
    image.edit(run, options)
    image.register(run, cmsh, settings, built)
    category.ensure(run, cmsh, settings)
    packages = [*options["packages"], *["cm-docker"] * (settings["kubernetes"] and cmsh.version < (10,))]
    site_packages.ensure(run, packages, options["lock_timeout"])
    if settings["slurm"]:
        slurm.ensure(run, cmsh, settings)
    if bmcs := pxe.addresses(settings, password, rules.nodes(settings)):
        held = moves.held(Run(), cmsh, settings)  # asked again below, since the BMCs take time and jobs may start
        pxe.set_boot(run, settings, password, [name for name in bmcs if name not in held])
    assigned = nodes.assign(run, cmsh, settings, options["addresses"])
    if settings["bmc_reset"]:
        pxe.reset(run, settings, password, assigned)
    # These need the nodes to be in their category.
    if settings["kubernetes"]:
        wizards.kubernetes(run, cmsh, settings)
    if settings["registry"] == "bright":
        wizards.registry(run, cmsh, options)
    return {"imageupdate": update.sync(run, cmsh, settings, built)}
