"""The dgx_image role's work."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from .._base import versions
from .._base.errors import GpufleetError
from .._base.run import Run
from .._driver.api import is_before_turing
from .._packages import image_secrets, kernel_package_rules, needs_rules, repository_rules
from .._packages.package_session import session
from .._packages.packages import Packages, epel
from .._system import kernel, platform
from . import dgx_package_rules, root_ssh_keys


def ensure(run: Run, options: Mapping[str, Any]) -> dict[str, Any]:
    here = platform.enter(options["platform"])
    if not here.is_image:
        raise GpufleetError("dgx_image is for images, so nothing was changed. Use it through playbooks/image.yml.")
    with session(run, here) as packages:
        unmet = dgx_package_rules.unmet(here.system, packages.installed, options["skip"])
        extra = [request for request in options["extra_packages"] if not packages.has(request)]
        if run.check_mode:  # the driver's role has said that it would install those
            extra = [request for request in extra if not kernel_package_rules.is_kernel(request.partition("=")[0])]
        requests = [*(name for names in unmet.values() for name in names), *extra]
        cuda = _cuda_candidates(packages, options)
        site = repository_rules.driver_overrides(options["driver_repository"], here.system)
        nvidias = [repository_rules.driver(here.system, here.architecture, site)] * bool(cuda)
        if here.lists_needs:
            return {
                "needs": needs_rules.of_role(here.system, here.architecture, epel(here) + nvidias, requests + cuda[:1])
            }
        run.pending += [
            f"this distribution has no package for {need}. Add yours to dgx_image_extra_packages, or skip the need."
            for need, names in unmet.items()
            if not names
        ]
        names = [request.partition("=")[0] for request in requests]
        packages.require_offers(names, "Enable one in the image, or see dgx_image_skip and _extra_packages")
        if cuda and options["add_repos"] and not any(map(packages.offers, cuda)):
            packages.tend(nvidias[0], needed=True)
        requests += _offered_cuda(packages, cuda)
        if requests:
            packages.install(requests)
    if "munge" not in options["skip"] and not (options["has_munge_key"] or os.path.exists(image_secrets.MUNGE_KEY)):
        run.pending.append(f"munge starts once the cluster's key is at {image_secrets.MUNGE_KEY}.")
    if options["ssh_files"]:
        root_ssh_keys.install(run, options["ssh_files"])
    return {}


def _cuda_candidates(packages: Packages, options: Mapping[str, Any]) -> list[str]:
    """Empty where none is wanted, or one is installed."""
    if options["cuda"] == "none":
        return []
    module = None if options["driver_version"] else kernel.nvidia_module(packages.platform.machine().kernel)
    if not (driver := module.version if module else options["driver_version"]):
        raise GpufleetError("The image has no driver to choose a CUDA version for. Run the nvidia_driver role first.")
    old = any(map(is_before_turing, packages.platform.declared_gpus()))
    names = dgx_package_rules.cuda_candidates(options["cuda"], options["cuda_version"], versions.parse(driver)[0], old)
    return [] if any(name in packages.installed for name in names) else names


def _offered_cuda(packages: Packages, candidates: list[str]) -> list[str]:
    if not candidates:
        return []
    if not (name := next(filter(packages.offers, candidates), None)):
        raise GpufleetError(
            f"No repository of the image offers {candidates[0]}{' or an older one' * (len(candidates) > 1)}. "
            f"Check dgx_image_cuda_version.{packages.update_notes()}"
        )
    return [name]
