"""Names the package files of a release of Enroot, and their checksums."""

from __future__ import annotations

import re
from typing import NamedTuple

from .._base import versions
from .._base.errors import GpufleetError
from .settings import EnrootSettings

DEFAULT_VERSION = "4.1.2"
FIRST_WITH_DROP_INS = (3, 4)
_RELEASES = "https://github.com/NVIDIA/enroot/releases/download"
_DEB_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


class PackageFile(NamedTuple):
    name: str
    url: str


def check(settings: EnrootSettings) -> None:
    version = settings.version
    if version and not (re.fullmatch(r"[0-9]+(?:\.[0-9]+){2}", version) and versions.parse(version) >= (3, 4, 1)):
        raise GpufleetError(f"enroot_version is {version!r}. Give 3.4.1 or a later release, such as {DEFAULT_VERSION}.")
    if settings.mirror and not re.fullmatch(r"(?:https?://|file:///)[^\s@]+(?<!\.deb)(?<!\.rpm)", settings.mirror):
        raise GpufleetError(
            "enroot_mirror must be the address of the folder with the package files, with no login, such as "
            "http://mirror/enroot or file:///shared/enroot."
        )


def check_checksums(settings: EnrootSettings) -> None:
    for name, checksum in settings.checksums.items():
        if not re.fullmatch(r"(?:sha256:)?[0-9a-f]{64}", str(checksum).strip().lower()):
            raise GpufleetError(f"enroot_checksums has no SHA-256 for {name}. Give the 64 digits from sha256sum.")


def package_names(flavour: str, with_caps: bool) -> list[str]:
    return [flavour, f"{flavour}+caps"] if with_caps else [flavour]


def package_files(names: list[str], uses_apt: bool, architecture: str, settings: EnrootSettings) -> list[PackageFile]:
    version = settings.version or DEFAULT_VERSION
    folder = settings.mirror.rstrip("/") or f"{_RELEASES}/v{version}"
    # The RPMs that are built on EL 8 serve every later release too.
    ending = (
        f"_{version}-1_{_DEB_ARCHITECTURES[architecture]}.deb" if uses_apt else f"-{version}-1.el8.{architecture}.rpm"
    )
    return [PackageFile(name + ending, f"{folder}/{name}{ending}") for name in names]


def checksums(wanted: list[PackageFile], settings: EnrootSettings) -> dict[PackageFile, str]:
    if lacking := [file for file in wanted if file.name not in settings.checksums]:
        names, urls = (" and ".join(column) for column in zip(*lacking))
        raise GpufleetError(
            f"Enroot's package files are not signed, and enroot_checksums lacks {names}. "
            f"Fetch {urls}, and enter what sha256sum prints under those names."
        )
    return {file: str(settings.checksums[file.name]).strip().lower().removeprefix("sha256:") for file in wanted}


def asks_for_files(settings: EnrootSettings) -> bool:
    return bool(settings.mirror or settings.checksums)
