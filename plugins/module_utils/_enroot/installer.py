"""Installs Enroot, or moves it to another version: from the host's repositories, or from files with checksums."""

from __future__ import annotations

import hashlib
import os
import tempfile
from collections.abc import Callable

from .._base import download, files, versions
from .._base.errors import GpufleetError
from .._base.run import Run
from .._packages.package_session import session
from .._packages.packages import Packages
from .._system.platform import Platform
from . import installation, source_rules
from .installation import Installation
from .settings import EnrootSettings

PACKAGES = [name for flavour in ("enroot", "enroot-hardened") for name in source_rules.package_names(flavour, True)]
_MAX_PACKAGE_BYTES = 64 << 20


def install(run: Run, platform: Platform, settings: EnrootSettings, first: Callable[[], object]) -> bool:
    """Say whether it was allowed. `first` runs once nothing is left that could refuse."""
    with session(run, platform) as packages:
        return _transact(packages, source_rules.package_names(settings.flavour, settings.caps), settings, first)


def change_version(run: Run, platform: Platform, settings: EnrootSettings, present: Installation) -> bool:
    change = f"installing enroot_version {settings.version} in place of {present.version}"
    reason = "" if platform.is_image else installation.obstacle()
    if reason and not platform.settings.allow_container_stop:
        run.pending.append(
            f"{change}, since {reason}. Run again once those processes have ended, or set "
            "gpufleet_allow_container_stop."
        )
        return False
    with session(run, platform) as packages:
        names = [name for name in PACKAGES if name in packages.installed]
        if not names or present.program != installation.packaged("").program:
            run.pending.append(
                f"{change}, since no package has installed {present.program}. Replace that Enroot yourself, or leave "
                "enroot_version unset."
            )
            return False
        if not _transact(packages, names, settings, lambda: None):
            return False
    if reason:
        run.digest.interruptions.append(run.actions[-1])
    return True


def _transact(packages: Packages, names: list[str], settings: EnrootSettings, first: Callable[[], object]) -> bool:
    packages.assume_sources_cleared()
    if not packages.platform.system.uses_apt:
        packages.offer_from_epel(["parallel"])
    with tempfile.TemporaryDirectory(prefix="gpufleet-") as scratch:
        label = ""
        if not (
            requests := [] if source_rules.asks_for_files(settings) else _offered(packages, names, settings.version)
        ):
            requests = _fetched(packages.platform, names, settings, scratch)
            label = " ".join(map(os.path.basename, requests))
        if not packages.may_install(requests):
            packages.run.pending[-1] = packages.run.pending[-1].replace(f"{scratch}/", "")
            return False
        first()
        packages.install(requests, label=label)
        return True


def _offered(packages: Packages, names: list[str], version: str) -> list[str]:
    """Give the requests, if the repositories have all of the packages."""
    requests = []
    for name in names:
        fitting = [one for one in packages.offered_versions(name) if version in ("", versions.find(one))]
        if not fitting:
            return []
        requests.append(f"{name}={fitting[0]}" if version else name)
    return requests


def _fetched(platform: Platform, names: list[str], settings: EnrootSettings, scratch: str) -> list[str]:
    wanted = source_rules.package_files(names, platform.system.uses_apt, platform.architecture, settings)
    os.chmod(scratch, 0o755)  # apt reads them as its own user
    for file, checksum in source_rules.checksums(wanted, settings).items():
        content = download.fetch(file.url, _MAX_PACKAGE_BYTES, mirror="enroot_mirror")
        if (digest := hashlib.sha256(content).hexdigest()) != checksum:
            raise GpufleetError(
                f"{file.url} has the checksum {digest}, and not the one in enroot_checksums, so nothing was installed. "
                "Check that file and its entry in enroot_checksums."
            )
        files.replace(f"{scratch}/{file.name}", content)
    return [f"{scratch}/{file.name}" for file in wanted]
