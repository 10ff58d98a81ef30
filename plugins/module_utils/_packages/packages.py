"""Installs and removes packages, whichever the package manager. In check mode it is asked on a scratch copy."""

from __future__ import annotations

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

from .._base import download, files, versions
from .._base.data import MISSING
from .._base.entry_rules import Entry
from .._base.errors import GpufleetError, about
from .._base.run import Run
from .._system import units
from .._system.platform import Platform
from . import image_secrets, kernel_package_rules, openpgp_text, repository_rules
from .family_rules import Family
from .package_tool import Change, Offer
from .repository_rules import Repository

if TYPE_CHECKING:  # a node compiles what it imports, and needs only one
    from . import apt, dnf


class Packages(ABC):
    """A host's packages, during one session. A request is a name, or name=version."""

    tool: apt.Apt | dnf.Dnf
    installed: dict[str, str]  # in check mode, with what would have been
    unfinished: dict[str, str]
    hold_needs: tuple[str, ...] = ()  # the packages without which `hold` has no effect

    def __init__(self, run: Run, platform: Platform) -> None:
        self.run = run
        self.platform = platform
        self._lists_are_current = False
        self._steered_family: Family | None = None
        self._steered_version = ""

    @abstractmethod
    def ensure_repository(self, repository: Repository, *, needed: bool) -> None:
        """Add the repository if it is `needed`, unless the site has it with the right key. Keep one of ours current."""

    @abstractmethod
    def is_from(self, offer: Offer, repository: Repository) -> bool: ...

    @abstractmethod
    def headers(self, kernel: str) -> list[str]:
        """List the requests that let DKMS build for this kernel, or none if no repository has them."""

    @abstractmethod
    def kernel(self, release: str) -> list[str]:
        """List the requests for that kernel, with the parts that the installed one has."""

    @abstractmethod
    def hold(self, family: Family, version: str | None) -> None:
        """Keep upgrades from moving the family off `version`, or with None let it go."""

    @abstractmethod
    def holds(self, family: Family) -> bool: ...

    @abstractmethod
    def _simulate(self, verb: str, requests: Sequence[str]) -> list[Change]: ...

    @abstractmethod
    def _transact(self, verb: str, requests: Sequence[str], *, start_services: bool) -> None: ...

    # The next methods mean something to only one of the package managers, which overrides them.

    def assume_sources_cleared(self) -> None:  # noqa: B027
        """In check mode, leave out the sources that break apt, which an earlier role would have disabled."""

    def add_components(self, wanted: Sequence[str]) -> None:  # noqa: B027
        """Add components to apt's entries for the distribution's own archive."""

    def version_needed_by(self, package: str, dependency: str) -> str | None:
        return None

    def is_distributions(self, offer: Offer) -> bool:
        return False

    def came_from_distribution(self, name: str) -> bool:
        return False

    def leaving_initramfs(self) -> AbstractContextManager[None]:
        return nullcontext()

    def enabled_stream(self, family: Family) -> str | None:
        return None

    def reset_stream(self, family: Family) -> None:  # noqa: B027
        """Disable the stream of the family's dnf module."""

    def follow_stream(self, family: Family, branch: str) -> None:  # noqa: B027
        """Name that branch's stream as the enabled one, after the packages have moved to it."""

    def look_past_hold(self, family: Family) -> None:  # noqa: B027
        """Let this session take other versions of the family than the held one, where a request names them."""

    def steer_to(self, family: Family, version: str, offers: Sequence[Offer], stream: str | None = None) -> None:
        """Make this session take the whole family at `version`. The hold stays as it is, in case that fails."""
        self._steered_family = family
        self._steered_version = version

    def offers(self, package: str) -> list[Offer]:
        self.refresh()
        return self.tool.offers(package)

    def offered_versions(self, package: str) -> list[str]:
        return [offer.version for offer in self.offers(package)]

    def offer_from_epel(self, names: Sequence[str]) -> None:
        if not all(name in self.installed or self.offers(name) for name in names):
            for repository in epel(self.platform):
                self.ensure_repository(repository, needed=True)

    def require_offers(self, names: Sequence[str], remedy: str) -> None:
        self.offer_from_epel(names)
        if lacking := [name for name in names if not self.offers(name)]:
            raise GpufleetError(f"No repository offers {', '.join(lacking)}. {remedy}.{self.update_notes()}")

    def update_notes(self) -> str:
        return f"\nWhile reading the repositories:\n{self.tool.update_output}" if self.tool.update_output else ""

    def refresh(self) -> None:
        self.tool.stage(self.run.written)
        if not self._lists_are_current:
            self.tool.update()
            self._lists_are_current = True

    def may_install(self, requests: Sequence[str]) -> bool:
        """Say whether no job would be harmed by the packages' scripts, which reload systemd. Raise if impossible."""
        self.planned(requests)
        exposed = units.at_risk_from_reload()
        if exposed and not self.platform.settings.allow_container_stop:
            self.run.pending.append(
                f"installing {' '.join(requests)}, which would reload systemd and so take the GPUs from containers "
                f"{', '.join(exposed[:5])}. Run again once they have ended, or set gpufleet_allow_container_stop."
            )
            return False
        return True

    def install(
        self, requests: Sequence[str], *, start_services: bool = True, label: str = "", brings_kernel: bool = False
    ) -> None:
        """Run one transaction, which never removes a package, or brings a kernel unasked. Ask `may_install` first."""
        changes = self.planned(requests, brings_kernel=brings_kernel)
        if (pinned := self._pinned(requests, changes)) != list(requests):
            requests = pinned
            changes = self.planned(pinned, brings_kernel=brings_kernel)
        if not label:
            others = len({change.name for change in changes} - {request.partition("=")[0] for request in requests})
            label = " ".join(requests) + (f", and {others} more that they need" if others else "")
        self._carry_out(f"install {label}", "install", requests, changes, start_services=start_services)

    def _pinned(self, requests: Sequence[str], changes: Sequence[Change]) -> list[str]:
        """Ask for a manifest's versions, as far as they are on offer. The build's last step names the others."""
        pins = self.platform.pinned_packages
        differing = [name for name, version in changes if pins.get(name, version) != version]
        moved = [name for name in dict.fromkeys(differing) if pins[name] in self.offered_versions(name)]
        kept = [request for request in requests if request.partition("=")[0] not in moved]
        return kept + [f"{name}={pins[name]}" for name in moved]

    def has(self, request: str) -> bool:
        name, _separator, version = request.partition("=")
        return name in self.installed and version in ("", self.installed[name])

    def is_newer(self, request: str) -> bool:
        """Say whether the request is for a newer version than the installed one."""
        name, _separator, version = request.partition("=")
        if self.platform.system.uses_apt:
            return versions.dpkg_order(version) > versions.dpkg_order(self.installed[name])
        return versions.rpm_order(version) > versions.rpm_order(self.installed[name])

    def removal(self, names: Sequence[str]) -> list[Change]:
        self.tool.stage(self.run.written)
        return self._simulate("remove", names)

    def remove(self, changes: Sequence[Change]) -> None:
        names = [change.name for change in changes]
        self._carry_out(f"remove {' '.join(names)}", "remove", names, changes, start_services=True)

    def keeping_no_secrets(self) -> AbstractContextManager[None]:
        return image_secrets.not_kept() if self.platform.is_image else nullcontext()

    def planned(self, requests: Sequence[str], *, brings_kernel: bool = False) -> list[Change]:
        self.refresh()
        changes = self._simulate("install", requests)
        self._refuse_side_effects(requests, changes, brings_kernel=brings_kernel)
        return changes

    def _refuse_side_effects(self, requests: Sequence[str], changes: Sequence[Change], *, brings_kernel: bool) -> None:
        family = self._steered_family
        for name, version in changes:
            brought = versions.find(version or "")
            if family and family.is_core(name) and brought not in (None, self._steered_version):
                raise GpufleetError(
                    f"{family.noun} {self._steered_version} is retired: its packages now bring {name} {brought}. Ask "
                    "for that version's branch, or for another that is still maintained."
                )
            if version is None or (kernel_package_rules.is_kernel(name) and not brings_kernel):
                effect = f"bring the kernel {name} {version}" if version else f"remove {name}"
                raise GpufleetError(
                    f"Installing {' '.join(requests)} would {effect}, so it was not done. Make that change yourself "
                    "first, and run again. In an image, choose the kernel with gpufleet_image_kernel."
                )

    def _carry_out(
        self, action: str, verb: str, requests: Sequence[str], changes: Sequence[Change], *, start_services: bool
    ) -> None:
        if self.run.act(action):
            entries = [
                Entry(kind="package", name=name, earlier=self.installed.get(name, MISSING), written=version or MISSING)
                for name, version in changes
            ]
            self.run.remember(*entries)
            with self.keeping_no_secrets():
                self._transact(verb, requests, start_services=start_services and not self.platform.is_image)
        after = {**self.installed, **self.unfinished, **dict(changes)}
        self.installed = {name: version for name, version in after.items() if version}
        self.unfinished = {}


def fetch_key(repository: Repository) -> bytes:
    content = download.fetch(repository.key_url, mirror=f"{repository.variables}_repo_url")
    with about(repository.key_url):
        keys = openpgp_text.keys(content)
    variable = f"{repository.variables}_key_fingerprint"
    found = ", ".join(keys)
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
    """Say whether the keyring, which is a path or the armoured key itself, has that key."""
    try:
        content = files.read(keyring) if keyring.startswith("/") else keyring.encode()
        return fingerprint in openpgp_text.keys(content or b"")
    except GpufleetError:
        return False


def epel(platform: Platform) -> list[Repository]:
    """List EPEL, where the distribution needs it and the site lets it be added."""
    shared = platform.settings
    if platform.system.family != "el" or not shared.add_epel:
        return []
    site = repository_rules.Overrides(shared.epel_repo_url, shared.epel_key_url, shared.epel_key_fingerprint)
    return [repository_rules.epel(platform.system, platform.architecture, site)]
