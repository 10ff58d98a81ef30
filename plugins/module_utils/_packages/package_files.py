"""Fetches packages as files, and installs them later with no repository and whatever is held."""

from __future__ import annotations

import glob
import shutil
from collections.abc import Mapping, Sequence
from functools import partial

from .._base import commands, files
from .._base.errors import GpufleetError
from . import apt, dnf
from .package_tool import INSTALL_SECONDS, TransactionError, once_unlocked

# A package that was cut short in mid-unpack can otherwise only be installed again.
_DPKG_REMOVE = ["dpkg", "--remove", "--force-depends", "--force-remove-reinstreq", "--force-hold"]
_RPM_UPGRADE = ["rpm", "--upgrade", "--oldpackage", "--replacepkgs"]


def fetch(tool: apt.Apt | dnf.Dnf, versions: Mapping[str, str], folder: str, installed: Mapping[str, str]) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    files.make_directory(folder)
    for are_installed in (False, True):
        names = [name for name in versions if (installed.get(name) == versions[name]) == are_installed]
        if names:
            tool.download([f"{name}={versions[name]}" for name in names], folder, are_installed=are_installed)


def lacking(uses_apt: bool, folder: str, versions: Mapping[str, str]) -> list[str]:
    """List the packages that the folder has no sound file of."""
    sound = {_identity(path) for path in _files(uses_apt, folder)}
    return [name for name, version in versions.items() if f"{name} {version}" not in sound]


def _require_sound(uses_apt: bool, folder: str, versions: Mapping[str, str]) -> None:
    if missing := lacking(uses_apt, folder, versions):
        raise GpufleetError(
            f"{folder} lacks an undamaged package file of {', '.join(missing)}, so no package was moved. Run again."
        )


def _files(uses_apt: bool, folder: str) -> list[str]:
    return sorted(glob.glob(f"{folder}/**/*.{'deb' if uses_apt else 'rpm'}", recursive=True))


def _identity(path: str) -> str | None:
    """Give a file's package and version, if all of it can be read."""
    if path.endswith(".deb"):
        check = ["dpkg-deb", "--contents"]
        show = ["dpkg-deb", "--show", "--showformat=${Package} ${Version}"]
    else:
        check = ["rpm", "--checksig", "--nosignature"]
        show = ["rpm", "--query", "--nosignature", "--queryformat=%{NAME} %{VERSION}-%{RELEASE}", "--package"]
    return commands.run([*show, path]).stdout if commands.run([*check, path], 600).ok else None


def install(
    uses_apt: bool, folder: str, versions: Mapping[str, str], leaving: Sequence[str], lock_timeout: int
) -> None:
    _require_sound(uses_apt, folder, versions)
    # dpkg forgets the hold of a package that it is told to install.
    held = commands.output(["apt-mark", "showhold"]).split() if uses_apt else []
    try:
        remove(uses_apt, leaving, lock_timeout)
        command = ["dpkg", "--install", "--force-confold"] if uses_apt else _RPM_UPGRADE
        _transact(command, _files(uses_apt, folder), lock_timeout)
    finally:
        if again := [name for name in held if name in versions]:
            _mark("hold", again, lock_timeout)


def remove(uses_apt: bool, names: Sequence[str], lock_timeout: int) -> None:
    _transact(_DPKG_REMOVE if uses_apt else ["rpm", "--erase", "--nodeps"], names, lock_timeout)


def mark_like(model: str, names: Sequence[str], lock_timeout: int) -> None:
    """Let `apt autoremove` take these debs one day, if it may take `model`. To apt, what dpkg installs is wanted."""
    if commands.output(["apt-mark", "showauto", model]).strip():
        _mark("auto", names, lock_timeout)


def _mark(state: str, names: Sequence[str], lock_timeout: int) -> None:
    once_unlocked(partial(commands.run, ["apt-mark", state, *names], 60), apt.is_locked, lock_timeout)


def _transact(command: Sequence[str], arguments: Sequence[str], lock_timeout: int) -> None:
    if not arguments:
        return
    attempt = partial(commands.run, [*command, *arguments], INSTALL_SECONDS, apt.QUIET)
    if not (result := once_unlocked(attempt, apt.is_locked, lock_timeout)).ok:
        raise TransactionError(f"`{' '.join(command[:2])}` failed:\n{result.tail(15)}")
