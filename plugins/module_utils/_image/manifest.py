"""Describes what an image holds, and brings one to the versions of an earlier build."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._base import state_file, versions
from .._base.errors import GpufleetError
from .._base.run import Run
from .._driver.api import package_rules
from .._packages.packages import Packages
from .._system import engine_programs, kernel
from .._toolkit.api import toolkit_rules
from . import root_directory

PATH = f"{state_file.DIRECTORY}/image.json"


def describe(packages: Packages, stated: Mapping[str, Any]) -> dict[str, Any]:
    """Describe the image without a time, so that the same content gives the same manifest."""
    platform = packages.platform
    release = platform.machine().kernel
    modules = {name: kernel.nvidia_module(name) for name in kernel.installed()}
    if module := modules[release]:
        driver: dict[str, str | None] = {"version": module.version, "modules": module.modules}
    elif brights := package_rules.bright_package(packages.installed):
        driver = {"version": versions.find(packages.installed[brights]), "modules": None}
    else:
        raise GpufleetError(
            f"The image has no NVIDIA module for its kernel {release}. See what the role nvidia_driver has reported "
            "above."
        )
    return {
        "system": {name: platform.os_release.get(name.upper()) for name in ("id", "version_id")},
        "architecture": platform.architecture,
        "kernel": release,
        "kernels": {name: found.version if found else None for name, found in modules.items()},
        "gpu": platform.settings.image_gpu,
        "driver": driver,
        "toolkit": packages.installed.get(toolkit_rules.PACKAGES[0]),
        "engines": {name: engine["version"] for name, engine in engine_programs.installed().items()},
        "tarball": root_directory.origin() or {},
        **stated,
        "packages": dict(sorted(packages.installed.items())),
    }


def warn_of_bare_kernels(run: Run, manifest: Mapping[str, Any]) -> None:
    version = manifest["kernels"][manifest["kernel"]]
    if bare := [name for name, found in manifest["kernels"].items() if found != version]:
        run.warnings.append(
            f"Driver {version} has no module for kernel {', '.join(bare)}, so a node that boots it has no GPUs. "
            "Remove that kernel, or set gpufleet_image_all_kernels to install its headers."
        )


def align(run: Run, packages: Packages) -> None:
    """Bring to the manifest's versions the packages that no role has installed at them."""
    if not (wanted := packages.platform.pinned_packages):
        return
    differing = {name: version for name, version in wanted.items() if packages.installed.get(name) != version}
    packages.offer_from_epel(list(differing))
    gone = [
        f"{name}={version}"
        for name, version in differing.items()
        if all(offer.version != version for offer in packages.offers(name))
    ]
    if gone:
        raise GpufleetError(
            f"No repository offers the manifest's {', '.join(gone)}. Use a snapshot of the repositories as they were, "
            f"or delete those packages from a copy of the manifest.{packages.update_notes()}"
        )
    if differing:
        packages.install([f"{name}={version}" for name, version in differing.items()], brings_kernel=True)
    if extra := sorted(packages.installed.keys() - wanted.keys()):
        run.warnings.append(f"The image has packages that the manifest lacks: {', '.join(extra)}.")
