"""Manages packages on Debian and Ubuntu."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial

from .._base import versions
from .._base.config_file import edit_text, remove_text, write_binary
from .._base.run import Run
from .._system.platform import Platform
from . import apt, apt_sources_text, kernel_package_rules
from .apt_sources_text import Source
from .family_rules import Family
from .package_tool import Change, Offer
from .packages import Packages, fetch_key, holds_key
from .repository_rules import Repository, in_the_way

_PIN_FILE = "/etc/apt/preferences.d/gpufleet-{}"


class AptPackages(Packages):
    tool: apt.Apt

    def __init__(self, run: Run, platform: Platform, scratch: str | None) -> None:
        super().__init__(run, platform)
        self.tool = apt.Apt(platform.settings.package_lock_timeout, scratch)
        self.installed, self.unfinished = apt.database()
        self._own_archives: set[str] | None = None

    def ensure_repository(self, repository: Repository, *, needed: bool) -> None:
        source_path = f"/etc/apt/sources.list.d/gpufleet-{repository.name}.list"
        keyring = f"/etc/apt/keyrings/gpufleet-{repository.name}.gpg"
        entries = apt.sources()
        earlier_actions = len(self.run.actions)
        theirs = [one for path, one in entries if path != source_path and any(map(repository.is_at, one.locations))]
        trusted = [source.signed_by for source in theirs if holds_key(source.signed_by, repository.fingerprint)]
        if trusted:
            ours = [source for path, source in entries if path == source_path]
            _clear_sources(self.run, entries, repository, superseded=ours, trusted=trusted)
        elif needed or os.path.exists(source_path) or os.path.exists(keyring):
            if keyring not in self.run.written and not holds_key(keyring, repository.fingerprint):
                description = f"trust key {repository.fingerprint} for {repository.url}"
                write_binary(self.run, keyring, fetch_key(repository), description)
            _clear_sources(self.run, entries, repository, superseded=theirs)
            edit_text(self.run, source_path, lambda _: f"deb [signed-by={keyring}] {repository.url} /\n")
        else:
            _clear_sources(self.run, entries, repository)
        if len(self.run.actions) > earlier_actions:
            self._lists_are_current = False

    def assume_sources_cleared(self) -> None:
        if self.run.check_mode:
            earlier = Run(check_mode=True)
            _clear_sources(earlier, apt.sources())
            self.tool.stage(earlier.written)

    def refresh(self) -> None:
        if not self._lists_are_current:
            self._own_archives = None
        super().refresh()

    def is_distributions(self, offer: Offer) -> bool:
        if self._own_archives is None:
            suites = self.tool.suites(self.platform.system.family.title())
            self._own_archives = {apt_sources_text.location(address) for address, _unused in suites}
        return apt_sources_text.location(offer.origin) in self._own_archives

    def came_from_distribution(self, name: str) -> bool:
        if same := [offer for offer in self.offers(name) if offer.version == self.installed[name]]:
            return all(map(self.is_distributions, same))
        # An archive keeps only its newest update. Those have the release in their revision, which NVIDIA's never do.
        return bool(re.search(r"-.*(?:ubuntu[\d.]*\.\d\d\.\d\d|deb\d+u)", self.installed[name]))

    def add_components(self, wanted: Sequence[str]) -> None:
        self.refresh()
        suites = self.tool.suites(self.platform.system.family.title())
        places = {apt_sources_text.location(address, suite) for address, suite in suites}
        for path in apt.source_files():
            change = partial(apt_sources_text.with_components, places=places, wanted=wanted, deb822=apt.is_deb822(path))
            if edit_text(self.run, path, change):
                self._lists_are_current = False

    def version_needed_by(self, package: str, dependency: str) -> str | None:
        self.refresh()
        return versions.find(self.tool.dependencies(package).partition(f"{dependency} (")[2])

    def is_from(self, offer: Offer, repository: Repository) -> bool:
        return repository.is_at(apt_sources_text.location(offer.origin))

    def headers(self, kernel: str) -> list[str]:
        name = f"linux-headers-{kernel.lower()}"
        return [name] if self.offers(name) else []

    def kernel(self, release: str) -> list[str]:
        return [name for name in kernel_package_rules.debs(release, self.installed) if self.offers(name)]

    def leaving_initramfs(self) -> AbstractContextManager[None]:
        return self.tool.leaving_initramfs()

    def steer_to(self, family: Family, version: str, offers: Sequence[Offer], stream: str | None = None) -> None:
        super().steer_to(family, version, offers)
        pins = [_pin(family.globs, f"{version}-*", 1004)]
        # Another vendor may have the same names at the same version, with a revision that sorts higher.
        if revisions := [offer.version for offer in offers if versions.find(offer.version) == version]:
            pins.insert(0, _pin(family.globs, revisions[0], 1005))
        self.tool.preferences = "\n".join(pins)

    def holds(self, family: Family) -> bool:
        return os.path.exists(_PIN_FILE.format(family.name))

    def hold(self, family: Family, version: str | None) -> None:
        path = _PIN_FILE.format(family.name)
        if not version:
            remove_text(self.run, path)
            return
        companions = family.companions(self.installed)
        held = {name: self.installed[name] for name in (*family.members(self.installed, version), *companions)}
        # Each at its whole version, since Canonical retires a branch with a revision that depends on the next.
        pins = [_pin([n for n in held if held[n] == exact], exact, 1003) for exact in sorted(set(held.values()))]
        if leader := family.leader(held):  # so that a part installed later is the same vendor's
            pins.append(_pin(family.globs, held[leader], 1002))
        pins.append(_pin(family.globs, f"{version}-*", 1001))
        if edit_text(self.run, path, lambda _: family.pin_heading + "\n".join(pins)) and companions:
            self.run.warnings.append(f"{', '.join(companions)} {family.companions_warning}")

    def _simulate(self, verb: str, requests: Sequence[str]) -> list[Change]:
        if verb != "install" or not (repair := self._repair()):
            return self.tool.simulate(verb, requests)
        # Until then apt works out nothing else, so the requests' own dependencies are checked afterwards.
        named = (request.partition("=") for request in requests)
        return [*repair, *(Change(name, version or "any") for name, _separator, version in named)]

    def _repair(self) -> list[Change]:
        """List what the packages of an interrupted transaction still lack."""
        return self.tool.simulate("install", apt.MEND) if self.unfinished else []

    def _transact(self, verb: str, requests: Sequence[str], *, start_services: bool) -> None:
        with nullcontext() if start_services else apt.starting_nothing():
            if verb == "install" and self._repair():
                self.tool.transact("install", apt.MEND)
                self.planned(requests, brings_kernel=self.platform.is_image)
            self.tool.transact(verb, requests)


def _pin(names: Sequence[str], version: str, priority: int) -> str:
    return f"Package: {' '.join(names)}\nPin: version {version}\nPin-Priority: {priority}\n"


def _clear_sources(
    run: Run,
    entries: Sequence[tuple[str, Source]],
    repository: Repository | None = None,
    superseded: Sequence[Source] = (),
    trusted: Sequence[str] = (),
) -> None:
    """Disable the superseded sources, and those that would make apt refuse all work."""
    # By identity, since two files may have equal entries.
    staying = [source for _unused, source in entries if not any(source is other for other in superseded)]
    usable_keys = [*trusted, *(source.signed_by for source in staying if os.path.isfile(source.signed_by))]
    leaving = [*superseded, *in_the_way(staying, repository, usable_keys)]
    for path in dict(entries):
        doomed = [source for owner, source in entries if owner == path and any(source is other for other in leaving)]
        if doomed:
            edit_text(run, path, partial(_without_sources, doomed, path))


def _without_sources(sources: Sequence[Source], path: str, text: str) -> str:
    present = apt_sources_text.parse(text, deb822=apt.is_deb822(path))
    return apt_sources_text.disabled(text, [source for source in present if source in sources])
