"""Manages packages on the RHEL family and Amazon Linux."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import suppress

from .._base import download, files, versions
from .._base.config_file import edit_text, write_binary
from .._base.errors import GpufleetError, about
from .._base.run import Run
from .._editors import ini, marked_block
from .._system.platform import Platform
from . import dnf, kernel_package_rules, openpgp_text
from .apt_sources_text import location
from .family_rules import Family
from .package_tool import Change, Offer
from .packages import Packages, fetch_key, holds_key
from .repository_rules import Repository

_STREAM_FILE = "/etc/dnf/modules.d/{}.module"
_REPOSITORY_TEXT = """\
[gpufleet-{name}]
name={name}, added by gpufleet
baseurl={url}
enabled={enabled:d}
gpgcheck={packages:d}
repo_gpgcheck={index:d}
gpgkey=file://{keyring}
"""


class DnfPackages(Packages):
    tool: dnf.Dnf
    hold_needs = ("python3-dnf-plugin-versionlock",)

    def __init__(self, run: Run, platform: Platform, scratch: str | None) -> None:
        super().__init__(run, platform)
        self.tool = dnf.Dnf(platform.settings.package_lock_timeout, scratch)
        self.installed = dnf.installed()
        self.unfinished = {}
        self._steering: list[str] = []
        self._preview_options: list[str] = []
        self._stream_to_enable: str | None = None

    def ensure_repository(self, repository: Repository, *, needed: bool) -> None:
        path = f"{dnf.REPOSITORIES}/gpufleet-{repository.name}.repo"
        keyring = f"/etc/pki/rpm-gpg/gpufleet-{repository.name}.asc"
        theirs = {name: entry for name, entry in self._entries(repository).items() if not name.startswith("gpufleet-")}
        if theirs and needed:
            _check_keys(theirs, repository)
        if path in self.run.written or not (os.path.exists(path) or (needed and not theirs)):
            return
        if not (holds_key(keyring, repository.fingerprint) if repository.fingerprint else os.path.exists(keyring)):
            description = f"trust key {repository.fingerprint or repository.key_url} for {repository.url}"
            write_binary(self.run, keyring, openpgp_text.armoured(fetch_key(repository)).encode(), description)
        # Left on, EPEL would replace the site's own builds of Slurm and the like at the next update.
        is_enabled = repository.name != "epel"
        text = _REPOSITORY_TEXT.format(
            name=repository.name,
            url=repository.url,
            keyring=keyring,
            enabled=is_enabled,
            packages=repository.signs_packages,
            index=not repository.signs_packages,
        )
        if not is_enabled:
            self.tool.also_enabled.append(f"gpufleet-{repository.name}")
        if edit_text(self.run, path, lambda _: text) or not is_enabled:
            self._lists_are_current = False

    def is_from(self, offer: Offer, repository: Repository) -> bool:
        return offer.origin == f"gpufleet-{repository.name}" or offer.origin in self._entries(repository)

    def headers(self, kernel: str) -> list[str]:
        # Left to itself, dnf gives DKMS the newest kernel-devel-matched, and with it a new kernel.
        self.refresh()
        if not (providers := self.tool.providers(f"kernel-devel-uname-r = {kernel}")):
            return []
        name, offer = providers[0]
        names = [name, f"{name}-matched"]
        if self.platform.system.family == "amazon":  # its drm modules, which NVIDIA's need, come apart
            names.append(name.replace("-devel", "-modules-extra"))
        return self._offered_at(names, offer.version)

    def kernel(self, release: str) -> list[str]:
        self.refresh()
        if not (providers := self.tool.providers(f"kernel-uname-r = {release}")):
            return []
        name, offer = providers[0]
        return self._offered_at([name, *kernel_package_rules.following(self.installed)], offer.version)

    def _offered_at(self, names: Sequence[str], version: str) -> list[str]:
        return [f"{name}={version}" for name in dict.fromkeys(names) if version in self.offered_versions(name)]

    def look_past_hold(self, family: Family) -> None:
        with about(dnf.lock_list()):
            locks = files.read_text(dnf.lock_list()) if self.tool.locks is None else self.tool.locks
            if (others := marked_block.replaced(locks, family.title, [])) != locks:
                self.tool.locks = others

    def steer_to(self, family: Family, version: str, offers: Sequence[Offer], stream: str | None = None) -> None:
        super().steer_to(family, version, offers)
        others = {versions.find(offer.version) for offer in offers} - {version}
        self._steering = sorted(f"--exclude=*-{other}-*" for other in others if other)
        self.look_past_hold(family)
        if stream and not self.enabled_stream(family):
            self._stream_to_enable = f"{family.name}:{stream}"
            # Until the stream is enabled, only this shows its packages.
            self._preview_options += sorted({f"--setopt={offer.origin}.module_hotfixes=1" for offer in offers})

    def install(
        self, requests: Sequence[str], *, start_services: bool = True, label: str = "", brings_kernel: bool = False
    ) -> None:
        if self._stream_to_enable and self.run.act(f"enable the module stream {self._stream_to_enable}"):
            module, _separator, stream = self._stream_to_enable.partition(":")
            self.run.remember({"kind": "stream", "name": module, "written": stream})
            self.tool.transact("module enable", [self._stream_to_enable])
        self._stream_to_enable = None
        super().install(requests, start_services=start_services, label=label, brings_kernel=brings_kernel)
        if any(request.endswith("-release") for request in requests):  # such a package brings a repository
            self._lists_are_current = False

    def enabled_stream(self, family: Family) -> str | None:
        state = dnf.settings(_STREAM_FILE.format(family.name)).get(family.name, {})
        return state.get("stream") if state.get("state") == "enabled" else None

    def reset_stream(self, family: Family) -> None:
        if self.enabled_stream(family) and self.run.act(f"reset the module {family.name}"):
            self.tool.transact("module reset", [family.name])

    def follow_stream(self, family: Family, branch: str) -> None:
        stream = self.enabled_stream(family) or ""
        if (wanted := re.sub(r"^\d+", branch, stream)) != stream:
            edit_text(self.run, _STREAM_FILE.format(family.name), lambda text: text.replace(stream, wanted))

    def holds(self, family: Family) -> bool:
        with about(dnf.lock_list()):
            locks = files.read_text(dnf.lock_list())
            return marked_block.replaced(locks, family.title, []) != locks

    def hold(self, family: Family, version: str | None) -> None:
        names = family.members(self.installed, version) if version else []
        entries = [f"{name}-{self.installed[name]}.*" for name in names]
        if entries or os.path.exists(dnf.lock_list()):
            edit_text(self.run, dnf.lock_list(), lambda text: marked_block.replaced(text, family.title, entries))

    def _entries(self, repository: Repository) -> dict[str, dict[str, str]]:
        """Find the enabled entries for the repository's address."""
        return {
            name: entry
            for path in dnf.repository_files()
            for name, entry in dnf.settings(path).items()
            if ini.is_true(entry.get("enabled", "1"))
            and location(repository.url) in map(location, self._addresses(entry.get("baseurl", "")))
        }

    def _addresses(self, value: str) -> list[str]:
        known = {"basearch": self.platform.architecture, "releasever": self.platform.system.release}
        return re.sub(r"\$\{?(\w+)\}?", lambda match: known.get(match[1], match[0]), value).replace(",", " ").split()

    def _simulate(self, verb: str, requests: Sequence[str]) -> list[Change]:
        offline = ["--disablerepo=*"] if verb == "remove" else []
        return self.tool.simulate(verb, requests, [*self._steering, *self._preview_options, *offline])

    def _transact(self, verb: str, requests: Sequence[str], *, start_services: bool) -> None:
        self.tool.transact(verb, requests, ["--disablerepo=*"] if verb == "remove" else self._steering)


def _check_keys(entries: dict[str, dict[str, str]], repository: Repository) -> None:
    """Refuse a site's entry that names another key, since dnf imports whichever it names."""
    for name, entry in entries.items():
        addresses = entry.get("gpgkey", "").replace(",", " ").split()
        found: list[str] = []
        for address in addresses:
            with suppress(GpufleetError):
                found += openpgp_text.keys(download.fetch(address))
        if found and repository.fingerprint and repository.fingerprint not in found:
            raise GpufleetError(
                f"The repository {name} in {dnf.REPOSITORIES} names a key with fingerprint {', '.join(found)}, not "
                f"{repository.fingerprint}. Correct its gpgkey, or set {repository.variables}_key_fingerprint."
            )
