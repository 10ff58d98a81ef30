"""Installs the compiler, make and Slurm's headers, and leaves Slurm itself as it is."""

from __future__ import annotations

from collections.abc import Sequence

from .._base import commands
from .._base.errors import GpufleetError
from .._base.run import Run
from .._packages.package_session import session
from .._packages.packages import Packages
from .._slurm.api import daemons, spank
from .._system.platform import Platform
from . import pyxis_rules

_REMEDY = "Name the package of this very Slurm's headers under headers in slurm_gpu_packages, as NAME=VERSION"


def needs(platform: Platform, version: str | None, named: Sequence[str]) -> list[str]:
    """List the packages for needs.yml. A host without Slurm is to get the distribution's, or else the named."""
    if version and spank.has_headers(version):
        return _tools(platform)
    if named or not version:
        return [*_tools(platform), *(named or ["libslurm-dev" if platform.system.uses_apt else "slurm-devel"])]
    with session(Run(check_mode=True), platform) as packages:
        return [*_tools(platform), _stock_headers(packages, version)[0]]


def ensure(run: Run, platform: Platform, version: str, named: Sequence[str]) -> bool:
    """Say whether the build can go ahead. `named` are the site's own packages of the headers."""
    tools, lacks_headers = _tools(platform), not spank.has_headers(version)
    if not (tools or lacks_headers):
        return True
    with session(run, platform) as packages:
        packages.assume_sources_cleared()
        headers = _headers(packages, version, named) if lacks_headers else []
        requests = [*tools, *headers]
        names = [request.partition("=")[0] for request in requests]
        packages.require_offers(names, "Enable one that does, since Pyxis is compiled on this host")
        if harm := pyxis_rules.harm_to_slurm(packages.planned(requests), packages.installed, names):
            raise GpufleetError(f"Installing {' '.join(requests)} would {harm}, so nothing was installed. {_REMEDY}.")
        if not packages.may_install(requests):
            return False
        packages.install(requests, start_services=False)
    if not (run.check_mode or spank.has_headers(version)):
        raise GpufleetError(f"{_lack(version)}, even with {' '.join(headers)}. {_REMEDY}.")
    return True


def _tools(platform: Platform) -> list[str]:
    return [*spank.compiler_needs(uses_apt=platform.system.uses_apt), *["make"] * (not commands.which("make"))]


def _headers(packages: Packages, version: str, named: Sequence[str]) -> list[str]:
    if named:
        return [request if "=" in request else _of_release(packages, request, version) or request for request in named]
    name, own = _stock_headers(packages, version)
    packages.offer_from_epel([name])
    if request := _of_release(packages, name, own):
        return [request]
    raise GpufleetError(
        f"No repository offers {name} for Slurm {version}, so Pyxis was not built. Enable the repository that this "
        f"Slurm came from, or install its headers yourself.{packages.update_notes()}"
    )


def _of_release(packages: Packages, name: str, own: str) -> str | None:
    best = pyxis_rules.best_offer(packages.offered_versions(name), own)
    return f"{name}={best}" if best else None


def _stock_headers(packages: Packages, version: str) -> tuple[str, str]:
    found = pyxis_rules.headers_package(packages.installed, version)
    if not found or daemons.prefix() != "/usr":
        raise GpufleetError(
            f"{_lack(version)}. Copy the headers there from that Slurm's build. {_REMEDY}, if there is such a package."
        )
    return found


def _lack(version: str) -> str:
    return f"Pyxis was not built, since {daemons.prefix()}/include/slurm lacks the headers of Slurm {version}"
