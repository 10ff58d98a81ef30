"""Getting the driver's packages in, with a module for each kernel that matters."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass

from .._base import commands, files, versions
from .._base.errors import GpufleetError
from .._base.run import Run
from .._packages import kernel_package_rules
from .._packages.apt_packages import AptPackages
from .._packages.package_tool import Offer, TransactionError
from .._packages.packages import Packages, epel
from .._packages.repository_rules import Repository
from .._system import kernel
from .._system.machine_rules import Machine
from . import build_log_text, package_rules
from .choice_rules import Choice

_AMAZONS_REPOSITORY = "nvidia-release"
_FROM_CONTRIB, _FIRST_WITHOUT_CONTRIB = "nvidia-installer-cleanup", 580  # which NVIDIA's packages for Debian need


@dataclass
class Installer:
    run: Run
    packages: Packages
    machine: Machine
    choice: Choice
    names: package_rules.Packages
    repository: Repository
    add_repos: bool

    @property
    def missing(self) -> list[str]:
        return [name for name in self.names.matched + self.names.unversioned if name not in self.packages.installed]

    def open_sources(self, needed: bool) -> bool:
        """False in check mode, where the repository is itself a package that is yet to come."""
        packages = self.packages
        if not self.add_repos:
            return True
        if self.choice.source == "nvidia":
            packages.tend(self.repository, needed)
            if needed:
                packages.offer_from_epel(["dkms"] * bool(epel(packages.platform)))
            if needed and isinstance(packages, AptPackages) and self._lacks_contrib():
                packages.add_driver_components(only=["contrib"])
        elif isinstance(packages, AptPackages):
            if needed and not all(map(self._offers, self.names.matched + self.names.unversioned)):
                packages.add_driver_components()
        elif needed and _AMAZONS_REPOSITORY not in packages.installed:
            if not packages.may_install([_AMAZONS_REPOSITORY]):
                return False
            packages.install([_AMAZONS_REPOSITORY])
            return not self.run.check_mode or self.run.act(f"install {' '.join(self.missing)} from that repository")
        return True

    def _lacks_contrib(self) -> bool:
        is_old = self.packages.platform.system.family == "debian" and self.choice.branch < _FIRST_WITHOUT_CONTRIB
        return is_old and not (_FROM_CONTRIB in self.packages.installed or self.packages.offers(_FROM_CONTRIB))

    def newest(self, asked: str | None) -> str:
        """Fabric Manager can reach a repository later than its driver, so the version must suit every package."""
        offered = [[versions.find(offer.version) for offer in self._offers(name)] for name in self.names.matched]
        shared = list(dict.fromkeys(v for v in offered[0] if v and all(v in others for others in offered)))
        asked = self._version_of_prebuilt(asked, shared) if self.choice.prebuilt else asked
        for version in sorted(shared, key=versions.parse, reverse=True):
            if version == asked if asked else versions.parse(version)[0] == self.choice.branch:
                return version
        raise GpufleetError(
            f"No repository offers {', '.join(self.names.matched)} at "
            f"{asked or f'one version of branch {self.choice.branch}'}. "
            f"On offer: {', '.join(shared[:8]) or 'nothing'}. "
            f"Check nvidia_driver_branch and the repository.{self.packages.update_notes()}"
        )

    def requests(self, version: str, earlier: str | None) -> list[str]:
        """`earlier` is the version that is installed."""
        packages, requests = self.packages, []
        moving = package_rules.of_version(packages.installed, earlier) if earlier and earlier != version else []
        for name in dict.fromkeys([*self.names.matched, *self.names.optional, *moving]):
            offers = [offer for offer in self._offers(name) if versions.find(offer.version) == version]
            if versions.find(packages.installed.get(name, "")) != version and offers:
                requests.append(f"{name}={offers[0].version}")
            elif name in self.missing and name in self.names.matched:
                self.newest(version)  # says what is on offer instead
        requests += [name for name in self.names.unversioned if name in self.missing]
        requests += self._prebuilt() if self.choice.prebuilt else header_requests(self.run, packages, self.machine)
        has_streams = packages.platform.system.has_streams and self.choice.source == "nvidia"
        stream = package_rules.stream(self.choice) if has_streams else None
        packages.steer_to(version, self._offers(self.names.matched[0]), stream)
        return requests

    def needs(self, version: str | None) -> tuple[list[str], list[Repository]]:
        """What would be asked for, as far as that is known without a repository."""
        here, choice = self.packages.platform, self.choice
        listed = [f"{name}={version or f'{choice.branch}.*'}" for name in self.names.matched + self.names.optional]
        for release in self.machine.kernels:
            if choice.prebuilt:
                listed += self._prebuilt_modules(release)
            elif here.system.uses_apt:
                listed += [
                    "dkms",
                    f"linux-headers-{release}",
                    *kernel_package_rules.compilers(kernel.configuration(release)),
                    *kernel_package_rules.header_metapackages(self.packages.installed),
                ]
            else:
                extra = "modules-extra" if here.system.family == "amazon" else "devel-matched"
                listed += [
                    "dkms",
                    f"kernel-devel-{release}",
                    *[f"kernel-{extra}-{release}"] * (here.system.release != "8"),
                ]
        if choice.source == "nvidia":
            return listed + self.names.unversioned, [self.repository, *epel(here)]
        return listed + self.names.unversioned + [_AMAZONS_REPOSITORY] * (here.system.family == "amazon"), []

    def _offers(self, name: str) -> list[Offer]:
        packages, from_nvidia = self.packages, self.choice.source == "nvidia"
        offers = packages.offers(name)
        if self.add_repos or not from_nvidia:
            one_each = {offer.origin: offer for offer in offers}.values()
            nvidias = {offer.origin for offer in one_each if packages.is_from(offer, self.repository)}
            offers = [offer for offer in offers if (offer.origin in nvidias) == from_nvidia]
        if self.add_repos and from_nvidia:
            return offers
        return packages.of_one_vendor(offers, not from_nvidia, self.names.matched[0])

    def _prebuilt_modules(self, release: str) -> tuple[str, str]:
        return package_rules.prebuilt_modules(self.choice, release, self.packages.installed)

    def _version_of_prebuilt(self, asked: str | None, offered: Sequence[str]) -> str:
        name, _ = self._prebuilt_modules(self.machine.kernel)
        common = f"nvidia-kernel-common-{package_rules.canonicals_series(self.choice, self.packages.installed)}"
        version = self.packages.version_needed_by(name, common) if isinstance(self.packages, AptPackages) else None
        if not version or asked not in (None, version):
            raise GpufleetError(
                f"Secure Boot needs signed modules, and no repository offers {name}{f' for {asked}' if asked else ''}. "
                "Update the kernel and reboot, or set nvidia_driver_signing_key." + self.packages.update_notes()
            )
        if offered and version not in offered:
            following = self.machine.next_kernel
            raise GpufleetError(
                f"Secure Boot needs signed modules. Those for kernel {self.machine.kernel} need driver {version}, "
                f"which {offered[0]} has replaced in the archive. "
                + (f"Reboot into kernel {following}" if following else "Update the kernel, reboot")
                + ", and run again."
            )
        return version

    def _prebuilt(self) -> list[str]:
        packages, requests = self.packages, []
        for release in self.machine.kernels:
            name, follower = self._prebuilt_modules(release)
            own = [offer.version for offer in packages.offers(name)[:1]]
            requests += [name] * len(own)
            # At another version, the metapackage would bring another kernel.
            if own and release == self.machine.kernels[-1] and own[0] in [o.version for o in packages.offers(follower)]:
                requests.append(f"{follower}={own[0]}")
        return requests


def header_requests(run: Run, packages: Packages, machine: Machine) -> list[str]:
    requests = []
    for release in machine.kernels:
        # DKMS on the RHEL family needs a package of the headers' version even where they are there.
        lacking = not kernel.has_headers(release)
        found = packages.headers(release) if lacking or "dkms" not in packages.installed else []
        if lacking and not found and release == machine.kernel:
            raise GpufleetError(
                f"No repository offers the headers of kernel {release}, which the driver needs to build. "
                f"Install them, or move to a current kernel.{packages.update_notes()}"
            )
        requests += found
    if isinstance(packages, AptPackages):
        requests += [*_compilers(run, packages, machine), *packages.future_headers()]
    return requests


def _compilers(run: Run, packages: Packages, machine: Machine) -> list[str]:
    """A kernel may be built with another than the system's default, as Ubuntu 22.04's 6.x are."""
    names = (
        name for release in machine.kernels for name in kernel_package_rules.compilers(kernel.configuration(release))
    )
    lacking = [name for name in dict.fromkeys(names) if name not in packages.installed]
    if unoffered := [name for name in lacking if not packages.offers(name)]:
        run.warnings.append(f"The kernel's modules are built with {', '.join(unoffered)}, which no repository offers.")
    return [name for name in lacking if name not in unoffered]


def transact(packages: Packages, requests: Sequence[str]) -> None:
    """The services wait, since they would fail while the module cannot load."""
    started = time.time() - 1
    try:
        packages.install(requests, start_services=False)
    except TransactionError as error:
        if errors := _compiler_errors(started):
            raise GpufleetError(f"The kernel module does not build.{errors}") from error
        raise


def require_module(run: Run, packages: Packages, machine: Machine, version: str, just_installed: bool) -> None:
    """Packages build for the kernel that uname names, and some hide a failure. So the result is what counts."""
    if run.check_mode and just_installed:
        return
    for release in machine.kernels:
        if has_module(release, version):
            continue
        said, started = "", time.time() - 1
        if kernel.has_headers(release) and commands.which("dkms"):
            if not run.act(f"build the module for kernel {release}"):
                continue
            with packages.keeping_no_secrets():
                said = kernel.build_modules(release).tail(8)
        if release == machine.kernel and not has_module(release, version):
            raise GpufleetError(
                f"Driver {version} is installed, but has no module for kernel {release}."
                + (_compiler_errors(started) or f" See `dkms status`.\n{said}".rstrip())
            )


def has_module(release: str, version: str) -> bool:
    return (module := kernel.nvidia_module(release)) is not None and module.version == version


def _compiler_errors(since: float) -> str:
    log = kernel.failed_build_log(since)
    remedy = "Choose another branch or other modules, after a run with nvidia_driver_package_state: absent."
    return f" {log} says:\n{build_log_text.errors(files.peek(log))}\n{remedy}" if log else ""
