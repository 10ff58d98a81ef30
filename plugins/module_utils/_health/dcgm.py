"""DCGM and its exporter, from NVIDIA's CUDA repository."""

from __future__ import annotations

from typing import Any

from .._base.errors import GpufleetError
from .._base.run import Run
from .._driver.api import is_before_turing
from .._packages import needs_rules
from .._packages.package_session import session
from .._system import hardware, kernel, units
from .._system.platform import Platform
from . import units_text

UNITS = units_text.DCGM_UNITS
_REMEDY = (
    "DCGM's packages are in NVIDIA's CUDA repository, which is added only with a driver from there. Add that "
    "repository yourself"
)


def list_needs(here: Platform) -> dict[str, Any]:
    needed, recommended = _package_names(here)
    return needs_rules.of_role(here.system, here.architecture, [], [*needed, *recommended, units_text.DCGM_EXPORTER])


def ensure(run: Run, here: Platform) -> None:
    changes_coming = run.check_mode and here.situation.progress.changes_gpu_software
    with session(run, here) as packages:
        needed, recommended = ([], []) if units_text.has_dcgm([*packages.installed]) else _package_names(here)
        if units_text.DCGM_EXPORTER not in packages.installed:
            needed.append(units_text.DCGM_EXPORTER)
        if needed and changes_coming and not packages.offers(needed[0]):
            run.act(f"install {' '.join(needed)}")  # from a repository that is yet to be added
        elif needed:
            packages.require_offers(needed, _REMEDY)
            requests = needed + [name for name in recommended if packages.offers(name)]
            if not packages.may_install(requests):
                return
            packages.install(requests, start_services=False)
    has_driver = bool(hardware.loaded_module() or changes_coming)
    for name in UNITS:
        units.bring_up(run, name, start=has_driver and not here.is_image)


def _installed_version(here: Platform) -> str | None:
    module = kernel.nvidia_module(here.machine().kernel)
    return module.version if module else None


def _package_names(here: Platform) -> tuple[list[str], list[str]]:
    gpus = here.declared_gpus() if here.is_image else here.machine().gpus
    version = here.situation.progress.driver_version or _installed_version(here) or hardware.loaded_version()
    if not version:
        raise GpufleetError("DCGM is chosen by the driver's version, and there is no driver. Run nvidia_driver first.")
    return units_text.dcgm_packages(version, has_gpu_before_turing=any(map(is_before_turing, gpus)))
