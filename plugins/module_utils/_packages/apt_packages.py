"""Packages on Debian and Ubuntu."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial

from .._base import versions
from .._base.config_file import edit_text, remove_text, write_binary
from .._base.run import Run
from .._driver import package_rules
from .._system.platform import Platform
from . import apt, apt_sources_text, kernel_package_rules
from .apt_sources_text import Source
from .package_tool import Change, Offer
from .packages import Packages, fetch_key, holds_key
from .repository_rules import Repository, in_the_way

_PIN_PATH = "/etc/apt/preferences.d/gpufleet-nvidia-driver"
_PIN_HEADING = """\
# Written by gpufleet. Libraries that move under a loaded kernel module break every new job,
# so the whole driver stays at one version, whatever upgrades are run.
"""
_DRIVER_COMPONENTS = {"debian": ("contrib", "non-free", "non-free-firmware"), "ubuntu": ("restricted", "multiverse")}


class AptPackages(Packages):
    tool: apt.Apt

    def __init__(self, run: Run, platform: Platform, scratch: str | None) -> None:
        super().__init__(run, platform)
        self.tool = apt.Apt(platform.settings.package_lock_timeout, scratch)
        self.installed, self.unfinished = apt.installed(), apt.unfinished()
        self._own_archives: set[str] | None = None

    def tend(self, repository: Repository, needed: bool) -> None:
        """Also clears away the sources that break apt."""
        source_path = f"/etc/apt/sources.list.d/gpufleet-{repository.name}.list"
        keyring = f"/etc/apt/keyrings/gpufleet-{repository.name}.gpg"
        entries, actions = apt.sources(), len(self.run.actions)
        theirs = [s for path, s in entries if path != source_path and any(map(repository.is_at, s.locations))]
        trusted = [source.signed_by for source in theirs if holds_key(source.signed_by, repository.fingerprint)]
        ours = not trusted and (needed or any(map(os.path.exists, (source_path, keyring))))
        if ours and keyring not in self.run.written and not holds_key(keyring, repository.fingerprint):
            description = f"trust key {repository.fingerprint} for {repository.url}"
            write_binary(self.run, keyring, fetch_key(repository), description)
        superseded = theirs if ours else [s for path, s in entries if trusted and path == source_path]
        _clear_sources(self.run, entries, repository, superseded, trusted)
        if ours:
            edit_text(self.run, source_path, lambda _: f"deb [signed-by={keyring}] {repository.url} /\n")
        self._lists_are_current &= len(self.run.actions) == actions

    def assume_tended(self) -> None:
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
            self._own_archives = {apt_sources_text.location(address) for address, _ in suites}
        return apt_sources_text.location(offer.origin) in self._own_archives

    def came_from_distribution(self, name: str) -> bool:
        if same := [offer for offer in self.offers(name) if offer.version == self.installed[name]]:
            return all(map(self.is_distributions, same))
        # An archive keeps only its newest update. Those have the release in their revision, which NVIDIA's never do.
        return bool(re.search(r"-.*(?:ubuntu[\d.]*\.\d\d\.\d\d|deb\d+u)", self.installed[name]))

    def add_driver_components(self, only: Sequence[str] = ()) -> None:
        """Gives the distribution's own entries the components in which it keeps NVIDIA's driver."""
        self.refresh()
        family = self.platform.system.family
        places = {apt_sources_text.location(*suite) for suite in self.tool.suites(family.title())}
        for path in apt.source_files():
            change = partial(
                apt_sources_text.with_components,
                deb822=apt.is_deb822(path),
                places=places,
                wanted=only or _DRIVER_COMPONENTS[family],
            )
            self._lists_are_current &= not edit_text(self.run, path, change)

    def version_needed_by(self, package: str, dependency: str) -> str | None:
        self.refresh()
        return versions.find(self.tool.dependencies(package).partition(f"{dependency} (")[2])

    def is_from(self, offer: Offer, repository: Repository) -> bool:
        return repository.is_at(apt_sources_text.location(offer.origin))

    def headers(self, kernel: str) -> list[str]:
        return [name for name in [f"linux-headers-{kernel.lower()}"] if self.offers(name)]

    def future_headers(self) -> list[str]:
        requests = []
        for name, version in kernel_package_rules.header_metapackages(self.installed).items():
            if version in [offer.version for offer in self.offers(name)]:
                requests.append(f"{name}={version}")
            else:
                self.run.warnings.append(f"Install {name} with the next kernel, or that kernel gets no NVIDIA module.")
        return requests

    def _steer(self, version: str, offers: Sequence[Offer], stream: str | None) -> None:
        """The other vendor may have the same names at the same version, with a revision that sorts higher."""
        revisions = [offer.version for offer in offers if versions.find(offer.version) == version][:1]
        pins = [_pin(package_rules.FAMILY_GLOBS, revision, 1005) for revision in revisions]
        self.tool.preferences = "\n".join([*pins, _pin(package_rules.FAMILY_GLOBS, f"{version}-*", 1004)])

    def hold(self, version: str | None) -> None:
        """Whole versions, since Canonical retires a branch with a revision that depends on the next."""
        if not version:
            remove_text(self.run, _PIN_PATH)
            return
        kernels = kernel_package_rules.tied_to_prebuilt_modules(self.installed)
        held = {name: self.installed[name] for name in (*package_rules.of_version(self.installed, version), *kernels)}
        pins = [_pin([n for n in held if held[n] == exact], exact, 1003) for exact in sorted(set(held.values()))]
        if module := package_rules.module_package(held):  # so that a part installed later is the same vendor's
            pins.append(_pin(package_rules.FAMILY_GLOBS, held[module], 1002))
        text = _PIN_HEADING + "\n".join([*pins, _pin(package_rules.FAMILY_GLOBS, f"{version}-*", 1001)])
        if edit_text(self.run, _PIN_PATH, lambda _: text) and kernels:
            self.run.warnings.append(
                f"{', '.join(kernels)} are held with the driver, since a later kernel's signed modules need a later "
                "driver. To update them, see nvidia_driver_hold."
            )

    def _simulate(self, verb: str, requests: Sequence[str]) -> list[Change]:
        if verb != "install" or not (repair := self._repair()):
            return self.tool.simulate(verb, requests)
        # Until then apt works out nothing else, so the requests' own dependencies are checked afterwards.
        named = (request.partition("=") for request in requests)
        return [*repair, *(Change(name, version or "any") for name, _, version in named)]

    def _repair(self) -> list[Change]:
        """What the packages of an interrupted transaction still lack."""
        return self.tool.simulate("install", apt.MEND) if self.unfinished else []

    def _transact(self, verb: str, requests: Sequence[str], start_services: bool) -> None:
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
    staying = [source for _, source in entries if not any(source is other for other in superseded)]
    usable_keys = [*trusted, *(source.signed_by for source in staying if os.path.isfile(source.signed_by))]
    leaving = [*superseded, *in_the_way(staying, repository, usable_keys)]
    for path in dict(entries):
        doomed = [s for owner, s in entries if owner == path and any(s is other for other in leaving)]
        if doomed:
            edit_text(run, path, partial(_without_sources, doomed, apt.is_deb822(path)))


def _without_sources(sources: Sequence[Source], deb822: bool, text: str) -> str:
    return apt_sources_text.disabled(
        text, [source for source in apt_sources_text.parse(text, deb822) if source in sources]
    )
