"""Gets the driver's packages in, with a module for each kernel that matters."""

from __future__ import annotations

import time
from collections.abc import Sequence

from .._base import commands, files, versions
from .._base.errors import GpufleetError
from .._base.run import Run
from .._packages import kernel_package_rules
from .._packages.package_tool import Offer, TransactionError
from .._packages.packages import Packages, epel
from .._packages.repository_rules import Repository
from .._system import kernel
from .._system.machine_rules import Machine
from . import build_log_text, package_rules, request_rules
from .choice_rules import Choice
from .survey import Survey

_AMAZONS_REPOSITORY = "nvidia-release"
_FROM_CONTRIB = "nvidia-installer-cleanup"  # which NVIDIA's older packages for Debian need
_FIRST_WITHOUT_CONTRIB = 580
_COMPONENTS = {"debian": ("contrib", "non-free", "non-free-firmware"), "ubuntu": ("restricted", "multiverse")}


class Installer:
    """Works out the requests for one choice of driver."""

    def __init__(self, host: Survey, choice: Choice) -> None:
        self.run = host.run
        self.packages = host.packages
        self.machine = host.machine
        self.system = host.platform.system
        self.add_repos = host.settings.add_repos
        self.choice = choice
        self.origin = host.goal.lock or request_rules.pin(host.settings, self.system.family)[1]
        self.names = package_rules.names(
            self.system, choice, host.machine.fabric, host.packages.installed, imex=host.imex
        )
        if host.settings.hold:
            self.names.unversioned.extend(host.packages.hold_needs)
        site = request_rules.repository_overrides(host.settings, self.system)
        self.repository = request_rules.repository(self.system, host.platform.architecture, site)

    @property
    def missing(self) -> list[str]:
        return [name for name in self.names.matched + self.names.unversioned if name not in self.packages.installed]

    def open_sources(self, *, needed: bool) -> bool:
        """Set the repositories up. Say whether they can be asked, which one that is yet to be installed cannot."""
        packages = self.packages
        if not self.add_repos:
            return True
        if self.choice.source == "nvidia":
            packages.ensure_repository(self.repository, needed=needed)
            if needed and epel(packages.platform):
                packages.offer_from_epel(["dkms"])
            if needed and self._lacks_contrib():
                packages.add_components(["contrib"])
        elif self.system.uses_apt:
            if needed and not all(map(self._offers, self.names.matched + self.names.unversioned)):
                packages.add_components(_COMPONENTS[self.system.family])
        elif needed and _AMAZONS_REPOSITORY not in packages.installed:
            if not packages.may_install([_AMAZONS_REPOSITORY]):
                return False
            packages.install([_AMAZONS_REPOSITORY])
            if self.run.check_mode:
                self.run.act(f"install {' '.join(self.missing)} from that repository")
                return False
        return True

    def _lacks_contrib(self) -> bool:
        is_old = self.system.family == "debian" and self.choice.branch < _FIRST_WITHOUT_CONTRIB
        return is_old and not (_FROM_CONTRIB in self.packages.installed or self.packages.offers(_FROM_CONTRIB))

    def newest(self, asked: str | None) -> str:
        return max(self.on_offer(asked), key=versions.parse)

    def on_offer(self, asked: str | None) -> list[str]:
        """List the versions that suit and that every package has: Fabric Manager can lag behind its driver."""
        offered = [{versions.find(offer.version) for offer in self._offers(name)} for name in self.names.matched[1:]]
        first = dict.fromkeys(versions.find(offer.version) for offer in self._offers(self.names.matched[0]))
        shared = [version for version in first if version and all(version in others for others in offered)]
        if self.choice.prebuilt:
            asked = self._version_of_prebuilt(asked, shared)
        if asked in shared:
            return [asked]
        of_branch = [version for version in shared if versions.parse(version)[0] == self.choice.branch]
        if of_branch and not asked:
            return of_branch
        raise GpufleetError(
            f"No repository offers {', '.join(self.names.matched)} at "
            f"{asked or f'one version of branch {self.choice.branch}'}. "
            f"On offer: {', '.join(shared[:8]) or 'nothing'}. "
            f"Check {self.origin or 'nvidia_driver_branch'} and the repository.{self.packages.update_notes()}"
        )

    def requests(self, version: str, earlier: str | None) -> list[str]:
        """List the requests that lead from the version `earlier` to `version`, and steer the session to it."""
        packages = self.packages
        requests = []
        moving = package_rules.of_version(packages.installed, earlier) if earlier and earlier != version else []
        for name in dict.fromkeys([*self.names.matched, *self.names.optional, *moving]):
            offers = [offer for offer in self._offers(name) if versions.find(offer.version) == version]
            if versions.find(packages.installed.get(name, "")) != version and offers:
                requests.append(f"{name}={offers[0].version}")
            elif name in self.missing and name in self.names.matched:
                self.newest(version)  # says what is on offer instead
        requests += [name for name in self.names.unversioned if name in self.missing]
        requests += self._prebuilt() if self.choice.prebuilt else header_requests(self.run, packages, self.machine)
        has_streams = self.system.has_streams and self.choice.source == "nvidia"
        stream = package_rules.stream(self.choice) if has_streams else None
        packages.steer_to(package_rules.DRIVER_FAMILY, version, self._offers(self.names.matched[0]), stream)
        return requests

    def needs(self, version: str | None) -> tuple[list[str], list[Repository]]:
        """List what would be asked for, as far as that is known without a repository."""
        version = version or f"{self.choice.branch}.*"
        listed = [f"{name}={version}" for name in self.names.matched + self.names.optional]
        for release in self.machine.kernels:
            listed += self._prebuilt_modules(release) if self.choice.prebuilt else self._needs_to_build(release)
        listed += self.names.unversioned
        if self.choice.source == "nvidia":
            return listed, [self.repository, *epel(self.packages.platform)]
        if self.system.family == "amazon":
            listed.append(_AMAZONS_REPOSITORY)
        return listed, []

    def _needs_to_build(self, release: str) -> list[str]:
        if self.system.uses_apt:
            compilers = kernel_package_rules.compilers(kernel.configuration(release))
            metapackages = kernel_package_rules.header_metapackages(self.packages.installed)
            return ["dkms", f"linux-headers-{release}", *compilers, *metapackages]
        if self.system.release == "8":
            return ["dkms", f"kernel-devel-{release}"]
        extra = "modules-extra" if self.system.family == "amazon" else "devel-matched"
        return ["dkms", f"kernel-devel-{release}", f"kernel-{extra}-{release}"]

    def _offers(self, name: str) -> list[Offer]:
        from_nvidia = self.choice.source == "nvidia"
        offers = self.packages.offers(name)
        if self.add_repos or not from_nvidia:
            one_each = {offer.origin: offer for offer in offers}.values()
            nvidias = {offer.origin for offer in one_each if self.packages.is_from(offer, self.repository)}
            offers = [offer for offer in offers if (offer.origin in nvidias) == from_nvidia]
        if self.add_repos and from_nvidia:
            return offers
        return offers_of_vendor(self.packages, offers, self.names.matched[0], from_distribution=not from_nvidia)

    def _prebuilt_modules(self, release: str) -> tuple[str, str]:
        return package_rules.prebuilt_modules(self.choice, release, self.packages.installed)

    def _version_of_prebuilt(self, asked: str | None, offered: Sequence[str]) -> str:
        name, _unused = self._prebuilt_modules(self.machine.kernel)
        common = f"nvidia-kernel-common-{package_rules.canonicals_series(self.choice, self.packages.installed)}"
        version = self.packages.version_needed_by(name, common)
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
        requests = []
        for release in self.machine.kernels:
            name, follower = self._prebuilt_modules(release)
            if not (offered := self.packages.offered_versions(name)):
                continue
            requests.append(name)
            # At another version, the metapackage would bring another kernel.
            if release == self.machine.kernels[-1] and offered[0] in self.packages.offered_versions(follower):
                requests.append(f"{follower}={offered[0]}")
        return requests


def offers_of_vendor(packages: Packages, offers: list[Offer], anchor: str, *, from_distribution: bool) -> list[Offer]:
    """Keep one vendor's offers. Canonical's and Debian's names overlap NVIDIA's, and the packages do not mix.

    All count where the wanted side has no `anchor`, since a site's mirror may hide where its packages are from.
    """
    anchors = packages.offers(anchor)
    if not any(packages.is_distributions(offer) == from_distribution for offer in anchors):
        return offers
    # Only Canonical builds that series, so a PPA or a site's repository that has it is on Canonical's side.
    also = {offer.origin for offer in anchors if "-server" in anchor}
    return [one for one in offers if packages.is_distributions(one) == from_distribution or one.origin in also]


def header_requests(run: Run, packages: Packages, machine: Machine) -> list[str]:
    requests = []
    for release in machine.kernels:
        # DKMS on the RHEL family needs a package of the headers' version even where they are there.
        lacking = not kernel.has_headers(release)
        found = packages.headers(release) if lacking or "dkms" not in packages.installed else []
        if lacking and not found and release == machine.kernel:
            raise GpufleetError(
                f"No repository offers the headers of kernel {release}, which the driver needs to build. Install the "
                f"headers yourself, or move to a current kernel.{packages.update_notes()}"
            )
        requests += found
    if packages.platform.system.uses_apt:
        requests += _compilers(run, packages, machine)
        for name, version in kernel_package_rules.header_metapackages(packages.installed).items():
            if version in packages.offered_versions(name):
                requests.append(f"{name}={version}")
            else:
                run.warnings.append(
                    f"No repository offers {name} at the installed kernel's version. Install {name} with the next "
                    "kernel, or that kernel gets no NVIDIA module."
                )
    return requests


def _compilers(run: Run, packages: Packages, machine: Machine) -> list[str]:
    """List those to install. A kernel may be built with another than the default, as Ubuntu 22.04's 6.x are."""
    names = []
    for release in machine.kernels:
        names += kernel_package_rules.compilers(kernel.configuration(release))
    lacking = [name for name in dict.fromkeys(names) if name not in packages.installed]
    if unoffered := [name for name in lacking if not packages.offers(name)]:
        run.warnings.append(
            f"The kernel's modules are built with {', '.join(unoffered)}, which no repository offers. The driver may "
            "fail to build, so enable a repository that has the compiler."
        )
    return [name for name in lacking if name not in unoffered]


def install_packages(packages: Packages, requests: Sequence[str]) -> None:
    """Install them and start no service, since they would fail while the module cannot load."""
    started = time.time() - 1
    try:
        packages.install(requests, start_services=False)
    except TransactionError as error:
        if errors := _compiler_errors(started):
            raise GpufleetError(f"The kernel module does not build.{errors}") from error
        raise


def require_module(run: Run, packages: Packages, machine: Machine, version: str, *, just_installed: bool) -> None:
    """Build each kernel's missing module. Packages build only for the running one, and some hide a failure."""
    if run.check_mode and just_installed:
        return
    for release in machine.kernels:
        if has_module(release, version):
            continue
        said = ""
        started = time.time() - 1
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
    module = kernel.nvidia_module(release)
    return module is not None and module.version == version


def _compiler_errors(since: float) -> str:
    log = kernel.failed_build_log(since)
    remedy = (
        "Remove the driver by a run with nvidia_driver_package_state: absent. Then choose another "
        "nvidia_driver_branch, or other nvidia_driver_modules."
    )
    return f" {log} says:\n{build_log_text.errors(files.peek(log))}\n{remedy}" if log else ""
