"""Packages as files: fetched now, and installed later with no repository and whatever is held."""

from __future__ import annotations

import glob
import os
import shutil
from collections.abc import Mapping, Sequence
from functools import partial

from .._base import commands, files
from .._base.errors import GpufleetError
from . import apt, dnf
from .package_tool import INSTALL_SECONDS, TransactionError, once_unlocked


def fetch(tool: apt.Apt | dnf.Dnf, versions: Mapping[str, str], folder: str, installed: Mapping[str, str]) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    files.make_directory(folder)
    for are_installed in (False, True):
        requests = [
            f"{n}={version}" for n, version in versions.items() if (installed.get(n) == version) == are_installed
        ]
        if requests:
            tool.download(requests, folder, are_installed)


def lacking(uses_apt: bool, folder: str, versions: Mapping[str, str]) -> list[str]:
    """The packages that the folder has no sound file of."""
    sound = {_identity(path) for path in _files(uses_apt, folder)}
    return [name for name, version in versions.items() if f"{name} {version}" not in sound]


def _require_sound(uses_apt: bool, folder: str, versions: Mapping[str, str]) -> None:
    if missing := lacking(uses_apt, folder, versions):
        raise GpufleetError(f"{folder} lacks a sound file of {', '.join(missing)}, so no package was moved. Run again.")


def _files(uses_apt: bool, folder: str) -> list[str]:
    return sorted(glob.glob(f"{folder}/**/*.{'deb' if uses_apt else 'rpm'}", recursive=True))


def _identity(path: str) -> str | None:
    """The first command reads all of it."""
    if os.path.splitext(path)[1] == ".deb":
        check, show = ["dpkg-deb", "--contents"], ["dpkg-deb", "--show", "--showformat=${Package} ${Version}"]
    else:
        check = ["rpm", "--checksig", "--nosignature"]
        show = ["rpm", "--query", "--nosignature", "--queryformat=%{NAME} %{VERSION}-%{RELEASE}", "--package"]
    return commands.run([*show, path]).stdout if commands.run([*check, path], 600).ok else None


def install(
    uses_apt: bool, folder: str, versions: Mapping[str, str], leaving: Sequence[str], lock_timeout: int
) -> None:
    _require_sound(uses_apt, folder, versions)
    if uses_apt:
        # A package that was cut short in mid-unpack can otherwise only be installed again.
        removal = ["dpkg", "--remove", "--force-depends", "--force-remove-reinstreq"]
        installation = ["dpkg", "--install", "--force-confold"]
    else:
        removal, installation = ["rpm", "--erase", "--nodeps"], ["rpm", "--upgrade", "--oldpackage", "--replacepkgs"]
    steps = [(removal, leaving), (installation, _files(uses_apt, folder))]
    for argv in ([*command, *arguments] for command, arguments in steps if arguments):
        result = once_unlocked(partial(commands.run, argv, INSTALL_SECONDS, apt.QUIET), apt.is_locked, lock_timeout)
        if not result.ok:
            raise TransactionError(f"`{' '.join(argv[:2])}` failed:\n{result.tail(15)}")
