"""What a running program was started with."""

from __future__ import annotations

import glob
import os
from contextlib import suppress
from typing import NamedTuple

from .._base.text import assignments
from . import sysfs

_LISTENING = "0A"  # a socket's state


class Process(NamedTuple):
    pid: int
    argv: list[str]
    executable: str
    environment: dict[str, str] | None  # None where only root may read it
    instance: str  # differs after a restart, and after an exec that keeps the process id


def named(name: str) -> list[Process]:
    """List the processes of that name outside containers, oldest first."""
    found = []
    for folder, _unused in called(name):
        with suppress(OSError):  # it has ended meanwhile
            if _is_of_this_system(folder):
                found.append(_describe(folder))
    return [process for _unused, process in sorted(found, key=lambda pair: pair[0]) if process.argv]


def called(*names: str) -> list[tuple[str, str]]:
    """List the folder in /proc and the name of each, in containers too. The kernel keeps 15 characters of a name."""
    found = []
    for folder in sysfs.process_folders():
        with suppress(OSError):
            name = _read(f"{folder}/comm").strip()
            if name in names and arguments(folder):  # which a zombie lacks
                found.append((folder, name))
    return found


def in_containers(name: str) -> bool:
    for folder, _unused in called(name):
        with suppress(OSError):
            if not _is_of_this_system(folder):
                return True
    return False


def arguments(folder: str) -> list[str]:
    try:
        return [word for word in _read(f"{folder}/cmdline").split("\0") if word]
    except OSError:
        return []


def working_directory(folder: str) -> str | None:
    try:
        return os.readlink(f"{folder}/cwd").removesuffix(" (deleted)")
    except OSError:
        return None


def logs_of(process: Process) -> list[str]:
    """List the files that it has open for appending."""
    found = []
    for link in glob.iglob(f"/proc/{process.pid}/fd/*"):
        with suppress(OSError):
            flags = _read(link.replace("/fd/", "/fdinfo/")).partition("flags:")[2].split()[0]
            path = os.readlink(link)
            if int(flags, 8) & os.O_APPEND and os.path.isfile(path):
                found.append(path)
    return found


def listens(process: Process) -> bool:
    """Tell whether it listens on a TCP port. Where that cannot be seen, it does."""
    folder = sysfs.at(f"/proc/{process.pid}")
    try:
        opened = {os.readlink(f"{folder}/fd/{name}") for name in os.listdir(f"{folder}/fd")}
        tables = [_read(path) for path in glob.glob(f"{folder}/net/tcp*")]
    except OSError:
        return True
    rows = (line.split() for table in tables for line in table.splitlines()[1:])
    return not tables or any(row[3] == _LISTENING and f"socket:[{row[9]}]" in opened for row in rows)


def _describe(folder: str) -> tuple[int, Process]:
    """Return when a process started, and what it is."""
    pid = int(os.path.basename(folder))
    argv = _read(f"{folder}/cmdline").split("\0")[:-1]
    status = _read(f"{folder}/stat").rpartition(")")[2].split()
    started, stack = status[19], status[25]
    try:
        executable = os.readlink(f"{folder}/exe").removesuffix(" (deleted)")
        environment = assignments(_read(f"{folder}/environ").split("\0"))
    except PermissionError:
        executable = argv[0] if argv else ""
        environment = None
    return int(started), Process(pid, argv, executable, environment, f"{pid}-{started}-{stack}")


def _is_of_this_system(folder: str) -> bool:
    try:
        return os.path.samefile(f"{folder}/root", "/")
    except PermissionError:
        return True


def _read(path: str) -> str:
    with open(path, "rb") as handle:
        return os.fsdecode(handle.read())
