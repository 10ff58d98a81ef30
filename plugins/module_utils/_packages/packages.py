"""Installing and removing packages, whichever the package manager. In check mode it is asked on a scratch copy."""

from __future__ import annotations

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

from .._base import download, files, versions
from .._base.data import MISSING
from .._base.errors import GpufleetError, about
from .._base.run import Run
from .._driver import package_rules
from .._system import units
from .._system.platform import Platform
from . import apt, dnf, image_secrets, kernel_package_rules, openpgp_text, repository_rules
from .package_tool import Change, Offer
from .repository_rules import Repository


class Packages(ABC):
    """A request is a name, or name=version."""

    tool: apt.Apt | dnf.Dnf
    installed: dict[str, str]  # in check mode, with what would have been
    unfinished: dict[str, str]
    hold_needs: tuple[str, ...] = ()

    def __init__(self, run: Run, platform: Platform) -> None:
        self.run, self.platform = run, platform
        self._lists_are_current = False
        self._driver_version: str | None = None

    @abstractmethod
    def tend(self, repository: Repository, needed: bool) -> None:
        """Adds the repository where a package is needed from it, unless the site has an entry with the right key."""

    @abstractmethod
    def is_from(self, offer: Offer, repository: Repository) -> bool: ...

    @abstractmethod
    def headers(self, kernel: str) -> list[str]:
        """The requests that let DKMS build for this kernel. Empty where no repository has them."""

    @abstractmethod
    def _steer(self, version: str, offers: Sequence[Offer], stream: str | None) -> None: ...

    @abstractmethod
    def hold(self, version: str | None) -> None:
        """Keeps upgrades from moving the driver. None lets go."""

    @abstractmethod
    def _simulate(self, verb: str, requests: Sequence[str]) -> list[Change]: ...

    @abstractmethod
    def _transact(self, verb: str, requests: Sequence[str], start_services: bool) -> None: ...

    def steer_to(self, version: str, offers: Sequence[Offer], stream: str | None) -> None:
        """Makes this run take every part of the driver at `version`. The hold stays as it is, in case that fails."""
        self._driver_version = version
        self._steer(version, offers, stream)

    def offers(self, package: str) -> list[Offer]:
        self.refresh()
        return self.tool.offers(package)

    def is_distributions(self, offer: Offer) -> bool:
        """False too where the distribution has no driver under NVIDIA's names."""
        return False

    def came_from_distribution(self, name: str) -> bool:
        """Of an installed package."""
        return False

    def of_one_vendor(self, offers: Sequence[Offer], distributions: bool, anchor: str) -> list[Offer]:
        """Canonical's and Debian's names overlap NVIDIA's, and the packages do not mix.

        All count where the wanted side has no `anchor`, since a site's mirror may hide where its packages are from.
        """
        if not any(self.is_distributions(offer) == distributions for offer in self.offers(anchor)):
            return list(offers)
        # Only Canonical builds that series, so a PPA or a site's repository that has it is on Canonical's side.
        also = {offer.origin for offer in self.offers(anchor)} if "-server" in anchor else set()
        return [offer for offer in offers if self.is_distributions(offer) == distributions or offer.origin in also]

    def offer_from_epel(self, names: Sequence[str]) -> None:
        if not all(name in self.installed or self.offers(name) for name in names):
            for repository in epel(self.platform):
                self.tend(repository, needed=True)

    def require_offers(self, names: Sequence[str], remedy: str) -> None:
        self.offer_from_epel(names)
        if lacking := [name for name in names if not self.offers(name)]:
            raise GpufleetError(f"No repository offers {', '.join(lacking)}. {remedy}.{self.update_notes()}")

    def assume_tended(self) -> None:  # noqa: B027
        """In check mode, takes into account what an earlier role has only said that it would do to the sources."""

    def update_notes(self) -> str:
        return f"\nWhile reading the repositories:\n{self.tool.update_output}" if self.tool.update_output else ""

    def refresh(self) -> None:
        self.tool.stage(self.run.written)
        if not self._lists_are_current:
            self.tool.update()
            self._lists_are_current = True

    def may_install(self, requests: Sequence[str]) -> bool:
        """Raises if it cannot be done. Packages' scripts reload systemd, so jobs that this would harm come first."""
        self.planned(requests)
        exposed = units.at_risk_from_reload()
        if exposed and not self.platform.settings.allow_container_stop:
            self.run.pending.append(
                f"installing {' '.join(requests)}, which would reload systemd and so take the GPUs from containers "
                f"{', '.join(exposed[:5])}. Run again once they have ended, or allow containers to be stopped."
            )
            return False
        return True

    def install(
        self, requests: Sequence[str], start_services: bool = True, label: str = "", brings_kernel: bool = False
    ) -> None:
        """One transaction, which never removes a package, or brings a kernel unasked. Ask `may_install` first."""
        changes = self.planned(requests, brings_kernel)
        if (pinned := self._pinned(requests, changes)) != list(requests):
            requests, changes = pinned, self.planned(pinned, brings_kernel)
        others = len({change.name for change in changes} - {request.partition("=")[0] for request in requests})
        action = f"install {' '.join(requests)}" + (f", and {others} more that they need" if others else "")
        action = f"install {label}" if label else action
        self._carry_out(action, "install", requests, changes, start_services)

    def _pinned(self, requests: Sequence[str], changes: Sequence[Change]) -> list[str]:
        """At the versions of a manifest, as far as they are on offer. The build's last step names the others."""
        pins = self.platform.pinned_packages
        moved = {name: pins[name] for name, version in changes if pins.get(name, version) != version}
        moved = {name: pin for name, pin in moved.items() if pin in [offer.version for offer in self.offers(name)]}
        kept = [request for request in requests if request.partition("=")[0] not in moved]
        return kept + [f"{name}={pin}" for name, pin in moved.items()]

    def has(self, request: str) -> bool:
        name, _, version = request.partition("=")
        return name in self.installed and version in ("", self.installed[name])

    def is_newer(self, request: str) -> bool:
        """Than the version that is installed."""
        name, _, version = request.partition("=")
        if self.platform.system.uses_apt:
            return versions.dpkg_order(version) > versions.dpkg_order(self.installed[name])
        return versions.rpm_order(version) > versions.rpm_order(self.installed[name])

    def removal(self, names: Sequence[str]) -> list[Change]:
        self.tool.stage(self.run.written)
        return self._simulate("remove", names)

    def remove(self, changes: Sequence[Change]) -> None:
        names = [change.name for change in changes]
        self._carry_out(f"remove {' '.join(names)}", "remove", names, changes, start_services=True)

    def leaving_initramfs(self) -> AbstractContextManager[None]:
        return self.tool.leaving_initramfs() if isinstance(self.tool, apt.Apt) else nullcontext()

    def keeping_no_secrets(self) -> AbstractContextManager[None]:
        return image_secrets.not_kept() if self.platform.is_image else nullcontext()

    def planned(self, requests: Sequence[str], brings_kernel: bool = False) -> list[Change]:
        self.refresh()
        changes = self._simulate("install", requests)
        self._refuse_side_effects(requests, changes, brings_kernel)
        return changes

    def _refuse_side_effects(self, requests: Sequence[str], changes: Sequence[Change], brings_kernel: bool) -> None:
        for name, version in changes:
            other = versions.find(version or "") if package_rules.is_core(name) else None
            if self._driver_version and other not in (None, self._driver_version):
                raise GpufleetError(
                    f"Driver {self._driver_version} is retired: its packages now bring {name} {other}. "
                    "Ask for that branch, or another."
                )
            if version is None or (kernel_package_rules.is_kernel(name) and not brings_kernel):
                effect = f"bring the kernel {name} {version}" if version else f"remove {name}"
                raise GpufleetError(
                    f"Installing {' '.join(requests)} would {effect}, so it was not done. Do that yourself first; "
                    "an image gets a kernel by gpufleet_image_kernel."
                )

    def _carry_out(
        self, action: str, verb: str, requests: Sequence[str], changes: Sequence[Change], start_services: bool
    ) -> None:
        if self.run.act(action):
            self.run.remember(
                *(
                    {"kind": "package", "name": n, "earlier": self.installed.get(n, MISSING), "written": v or MISSING}
                    for n, v in changes
                )
            )
            with self.keeping_no_secrets():
                self._transact(verb, requests, start_services and not self.platform.is_image)
        after = {**self.installed, **self.unfinished, **dict(changes)}
        self.installed, self.unfinished = {name: version for name, version in after.items() if version}, {}


def fetch_key(repository: Repository) -> bytes:
    with about(repository.key_url):
        keys = openpgp_text.keys(content := download.fetch(repository.key_url))
    variable, found = f"{repository.variables}_key_fingerprint", ", ".join(keys)
    if not repository.fingerprint:
        if hashlib.sha256(re.sub(rb"(?m)^Version.*\n", b"", content)).hexdigest() == repository.key_checksum:
            return b"".join(keys.values())
        raise GpufleetError(
            f"The key at {repository.key_url} does not have the checksum that NVIDIA publishes, so it was not "
            f"trusted. Its fingerprint is {found}: confirm that with its owner, and set {variable}."
        )
    if repository.fingerprint not in keys:
        raise GpufleetError(
            f"The key at {repository.key_url} has fingerprint {found}, not {repository.fingerprint}, "
            f"so it was not trusted. If your mirror signs with its own key, set {variable}."
        )
    return keys[repository.fingerprint]


def holds_key(keyring: str, fingerprint: str) -> bool:
    """`keyring` is a path, or the armoured key itself."""
    try:
        return fingerprint in openpgp_text.keys(
            (files.read(keyring) or b"") if keyring.startswith("/") else keyring.encode()
        )
    except GpufleetError:
        return False


def epel(platform: Platform) -> list[repository_rules.Repository]:
    """List EPEL, where the distribution needs it and the site lets it be added."""
    shared = platform.settings
    if platform.system.family != "el" or not shared.add_epel:
        return []
    site = repository_rules.Overrides(shared.epel_repo_url, shared.epel_key_url, shared.epel_key_fingerprint)
    return [repository_rules.epel(platform.system, platform.architecture, site)]
