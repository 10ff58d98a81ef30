"""Gives an image a new kernel. A live node gets one only from an upgrade."""

from __future__ import annotations

from collections.abc import Sequence

from .._base.errors import GpufleetError
from .._packages import kernel_package_rules
from .._packages.packages import Packages
from .._system import kernel, machine_rules


def requests(packages: Packages, extra_packages: Sequence[str]) -> list[str]:
    """List the requests for gpufleet_image_kernel, and for the kernels among the site's extra packages."""
    asked = packages.platform.asked_kernel
    named = [one for one in extra_packages if kernel_package_rules.is_kernel(one.partition("=")[0])]
    named = [one for one in named if not packages.has(one)]
    if asked == machine_rules.LATEST:
        return named + _newest(packages)
    if asked and asked not in kernel.installed():
        return named + _of_release(packages, asked)
    return named


def releases(packages: Packages, wanted: Sequence[str]) -> list[str]:
    """List the releases of the kernels that those requests bring."""
    changes = packages.planned(wanted, brings_kernel=True)
    architecture = packages.platform.architecture
    found = (kernel_package_rules.release_of(name, version or "", architecture) for name, version in changes)
    return list(dict.fromkeys(filter(None, found)))


def _newest(packages: Packages) -> list[str]:
    if not (names := kernel_package_rules.following(packages.installed)):
        raise GpufleetError(
            "The image has no package that follows new kernels, so the latest kernel cannot be chosen. Name a "
            "kernel's release in gpufleet_image_kernel."
        )
    newest = (f"{name}={offer.version}" for name in names for offer in packages.offers(name)[:1])
    return [request for request in newest if packages.is_newer(request)]


def _of_release(packages: Packages, release: str) -> list[str]:
    if not (wanted := packages.kernel(release)):
        raise GpufleetError(
            f"gpufleet_image_kernel is {release}, but the image has {', '.join(kernel.installed()) or 'none'}, and no "
            "repository offers that kernel. Set the variable to another release, or to "
            f"{machine_rules.LATEST}.{packages.update_notes()}"
        )
    return wanted
