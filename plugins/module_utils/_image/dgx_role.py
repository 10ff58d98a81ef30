"""Adds to an image what a DGX node needs in a cluster: packages, CUDA and root's SSH files."""

from __future__ import annotations

import os

from .._base import versions
from .._base.errors import GpufleetError
from .._base.run import Run
from .._driver.api import is_before_turing, request_rules
from .._driver.settings import DriverSettings
from .._packages import image_secrets, kernel_package_rules, needs_rules
from .._packages.package_session import session
from .._packages.packages import Packages, epel
from .._system import kernel
from .._system.platform import Platform
from . import dgx_package_rules, root_ssh_keys
from .settings import DgxImageSettings


def ensure(
    run: Run,
    platform: Platform,
    settings: DgxImageSettings,
    driver: DriverSettings,
    ssh_files: dict[str, str],
    *,
    has_munge_key: bool,
) -> None:
    if not platform.is_image:
        raise GpufleetError("dgx_image is for images, so nothing was changed. Use it through playbooks/image.yml.")
    system, architecture = platform.system, platform.architecture
    with session(run, platform) as packages:
        unmet = dgx_package_rules.unmet(system, packages.installed, settings.skip)
        extra = [request for request in settings.extra_packages if not packages.has(request)]
        if run.check_mode:  # the driver's role has said that it would install those
            extra = [request for request in extra if not kernel_package_rules.is_kernel(request.partition("=")[0])]
        requests = [name for names in unmet.values() for name in names] + extra
        cuda = _cuda_candidates(packages, settings)
        nvidias = request_rules.repository(system, architecture, request_rules.repository_overrides(driver, system))
        if platform.lists_needs:
            repositories = [*epel(platform), nvidias] if cuda else epel(platform)
            run.needs.append(needs_rules.of_role(system, architecture, repositories, requests + cuda[:1]))
            return
        run.pending += [
            f"installing {need}, since this distribution has no package for it. Add {need} to dgx_image_skip, and name "
            "your own package, if you have one, in dgx_image_extra_packages."
            for need, names in unmet.items()
            if not names
        ]
        names = [request.partition("=")[0] for request in requests]
        packages.require_offers(names, "Enable one in the image, or change dgx_image_skip or dgx_image_extra_packages")
        if cuda:
            if driver.add_repos and not any(map(packages.offers, cuda)):
                packages.ensure_repository(nvidias, needed=True)
            requests.append(_first_offered(packages, cuda))
        if requests:
            packages.install(requests)
    if "munge" not in settings.skip and not (has_munge_key or os.path.exists(image_secrets.MUNGE_KEY)):
        run.digest.notices.append(f"munge starts once the cluster's key is at {image_secrets.MUNGE_KEY}.")
    root_ssh_keys.install(run, ssh_files)


def _cuda_candidates(packages: Packages, settings: DgxImageSettings) -> list[str]:
    """List the CUDA packages that would do. Give none where none is wanted, or one is installed."""
    if settings.cuda == "none":
        return []
    platform = packages.platform
    driver_version = platform.situation.progress.driver_version
    if not driver_version and (module := kernel.nvidia_module(platform.machine().kernel)):
        driver_version = module.version
    if not driver_version:
        raise GpufleetError("The image has no driver to choose a CUDA version for. Run the nvidia_driver role first.")
    branch = versions.parse(driver_version)[0]
    is_old = any(map(is_before_turing, platform.declared_gpus()))
    names = dgx_package_rules.cuda_candidates(settings.cuda, settings.cuda_version, branch, before_turing=is_old)
    return [] if any(name in packages.installed for name in names) else names


def _first_offered(packages: Packages, candidates: list[str]) -> str:
    if name := next(filter(packages.offers, candidates), None):
        return name
    wanted = f"{candidates[0]} or an older one" if len(candidates) > 1 else candidates[0]
    raise GpufleetError(
        f"No repository of the image offers {wanted}. Check dgx_image_cuda_version.{packages.update_notes()}"
    )
