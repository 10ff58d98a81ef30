"""Describes a repository that a role may add, and finds the sources that would break apt for every role."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from .._base.errors import GpufleetError
from .._system.platform_rules import Distribution
from .apt_sources_text import Source, location

_EPEL_KEYS = {
    "8": "94E279EB8D8F25B21810ADF121EA45AB2F86D6A1",
    "9": "FF8AD1344597106ECE813B918A3872BF3228467C",
    "10": "7D8D15CBFC4E62688591FB2633D98517E37ED158",
}
# The per-distribution repositories of nvidia-docker's time. They are frozen, and their entries often lack a key.
_RETIRED_TOOLKIT = (
    r"nvidia\.github\.io/(?:nvidia-docker|nvidia-container-runtime)/"
    r"|/(?:nvidia-docker|nvidia-container-runtime|libnvidia-container)/(?:stable/|experimental/)?(?:ubuntu|debian)\d"
)
_ANY_TOOLKIT = r"/libnvidia-container/"


class Overrides(NamedTuple):
    """What a site with a mirror sets; empty means the vendor's."""

    url: str = ""
    key_url: str = ""
    fingerprint: str = ""
    whole_url: str = ""  # with the distribution and the architecture, as NVIDIA's role takes it


class Repository(NamedTuple):
    name: str
    url: str
    key_url: str
    fingerprint: str
    variables: str  # the prefix of the variables that override it
    signs_packages: bool = True  # for dnf; otherwise the index is signed
    key_checksum: str = ""  # where no fingerprint is known

    def is_at(self, place: str) -> bool:
        return place.replace("$(ARCH)", self.url.rpartition("/")[2]) == location(self.url)


def in_the_way(sources: Sequence[Source], repository: Repository | None, usable_keys: Sequence[str]) -> list[Source]:
    """Find the retired toolkit sources, and those that give one of NVIDIA's addresses a second Signed-By.

    With two values for one address apt refuses all work. The one that stays has the earliest of `usable_keys`.
    """
    retired = [source for source in sources if all(re.search(_RETIRED_TOOLKIT, place) for place in source.locations)]
    kept_key: dict[str, str] = {}
    clashing = []
    for source in sorted(sources, key=lambda source: [*usable_keys, source.signed_by].index(source.signed_by)):
        for place in source.locations:
            if re.search(_ANY_TOOLKIT, place) or (repository and repository.is_at(place)):
                address = re.sub(r"/(?:amd64|arm64)$", "/$(ARCH)", place)
                if kept_key.setdefault(address, source.signed_by) != source.signed_by:
                    clashing.append(source)
    return retired + clashing


def epel(system: Distribution, machine: str, site: Overrides) -> Repository:
    base = site.url.rstrip("/") or "https://dl.fedoraproject.org/pub/epel"
    url = f"{base}/{system.release}/Everything/{machine}"
    key_url = f"{base}/RPM-GPG-KEY-EPEL-{system.release}"
    return with_overrides(Repository("epel", url, key_url, _EPEL_KEYS[system.release], "gpufleet_epel"), site)


def with_overrides(stock: Repository, site: Overrides) -> Repository:
    """Take the site's key in place of the vendor's, and check the addresses."""
    key_url = site.key_url or stock.key_url
    for url in (stock.url, key_url):
        if re.match(r"\w+://[^/]*@", url):
            raise GpufleetError(
                f"The {stock.name} address holds a password. Take the password out, and put it in "
                "/etc/apt/auth.conf.d, or in dnf.conf."
            )
        if not re.fullmatch(r"(?:https?|file)://[^\s#\[\]]+", url):
            raise GpufleetError(f"{url!r} is not an http, https or file address without spaces. Correct it.")
    fingerprint = "".join((site.fingerprint or stock.fingerprint).split()).upper().removeprefix("0X")
    if site.fingerprint and not re.fullmatch(r"[0-9A-F]{40}", fingerprint):
        raise GpufleetError(f"{site.fingerprint!r} is not a fingerprint. Give all 40 digits, as gpg prints them.")
    return stock._replace(key_url=key_url, fingerprint=fingerprint)
