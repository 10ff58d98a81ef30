"""Runs one shell command in an image, in namespaces that end with it. The chroot connection starts this as a script.

Arguments: the caller's process id if any, the root, the marker file, the command, and the build host's files to share.
"""

from __future__ import annotations

import ctypes
import os
import signal
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress

FAILURE = "Cannot enter the image"
_NAMESPACES = 0x20000 | 0x4000000 | 0x8000000 | 0x20000000  # mounts, host name, IPC, processes
_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE, _PRIVATE = 1, 32, 0x1000, 0x4000, 0x40000
_SET_DEATH_SIGNAL, _DROP_CAPABILITY = 1, 24
_DROPPED = {"NET_ADMIN": 12, "SYS_MODULE": 16, "SYS_BOOT": 22, "SYS_TIME": 25}
_HIDDEN = ("/proc/driver", "/sys/bus/pci/devices", "/sys/firmware", "/sys/module")
_DEVICES = ("null", "zero", "full", "random", "urandom")
_DEVICE_LINKS = {"fd": "/proc/self/fd", "stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2", "ptmx": "pts/ptmx"}


def _call(name: str, *arguments: object, about: str = "") -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments):
        raise OSError(ctypes.get_errno(), f"{name} {about}: {os.strerror(ctypes.get_errno())}")


def _mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    _call("mount", *map(os.fsencode, (source, target, kind)), ctypes.c_ulong(flags), options.encode(), about=target)


def _bind_read_only(source: str, target: str) -> None:
    _mount(source, target, flags=_BIND)
    _mount("", target, flags=_BIND | _REMOUNT | _READ_ONLY)


def _mount_system(root: str, marker: str) -> None:
    _mount("", "/", flags=_PRIVATE | _RECURSIVE)
    _mount(root, root, flags=_BIND | _RECURSIVE)  # tools expect / to be a mount point
    for name in ("proc", "sys", "dev", "run"):
        os.makedirs(f"{root}/{name}", exist_ok=True)
    _mount("proc", f"{root}/proc", "proc")
    _bind_read_only(f"{root}/proc/sys", f"{root}/proc/sys")
    _mount("sysfs", f"{root}/sys", "sysfs", _READ_ONLY)
    for path in filter(os.path.isdir, (root + path for path in _HIDDEN)):
        _mount("tmpfs", path, "tmpfs", _READ_ONLY)
    for name in ("dev", "run"):
        _mount("tmpfs", f"{root}/{name}", "tmpfs", options="mode=755")
    for path in ("/dev/pts", "/dev/shm", "/run/lock", os.path.dirname(marker)):
        os.mkdir(root + path)
    _mount("devpts", f"{root}/dev/pts", "devpts", options="newinstance,ptmxmode=666")
    for path in (marker, *(f"/dev/{name}" for name in _DEVICES)):
        os.close(os.open(root + path, os.O_CREAT))
    for name in _DEVICES:
        _mount(f"/dev/{name}", f"{root}/dev/{name}", flags=_BIND)
    for name, target in _DEVICE_LINKS.items():
        os.symlink(target, f"{root}/dev/{name}")


def _share(sources: Mapping[str, str], janitor: int) -> None:
    """Mount the build host's files from inside the image, so that its links stay in it. Process 1 is outside."""
    for path, source in sources.items():
        target = os.path.realpath(path)
        _make_directory(os.path.dirname(target), janitor)
        if not os.path.exists(target):
            _announce(target, janitor)
            os.close(os.open(target, os.O_CREAT, 0o644))
        _bind_read_only(f"/proc/1/root{source}", target)


def _make_directory(path: str, janitor: int) -> None:
    if not os.path.isdir(path):
        _make_directory(os.path.dirname(path), janitor)
        _announce(path, janitor)
        os.mkdir(path)


def _announce(path: str, janitor: int) -> None:
    if not path.startswith(("/run/", "/dev/")):  # these end with the command
        os.write(janitor, os.fsencode(path) + b"\0")


def _start_janitor(root: str) -> int:
    """Start a process that removes mount points once the command has ended, and give the pipe for their paths.

    The janitor keeps the caller's output open until then, so the next command cannot begin before.
    """
    listening, telling = os.pipe()
    if os.fork():
        os.close(listening)
        return telling
    os.setsid()  # out of the reach of Ctrl-C
    os.close(telling)
    with open(listening, "rb") as pipe:
        paths = [root + os.fsdecode(path) for path in pipe.read().split(b"\0")[:-1]]
    for path in reversed(paths):
        with suppress(OSError):  # a folder that the command has filled stays
            if os.path.isdir(path):
                os.rmdir(path)
            elif not os.path.getsize(path):
                os.unlink(path)
    os._exit(0)


def _in_child(work: Callable[[], int]) -> int:
    """Do the work in a child that does not outlive this process, and give its exit status."""
    if not (child := os.fork()):
        _call("prctl", _SET_DEATH_SIGNAL, signal.SIGKILL)
        os._exit(_reported(work))
    ended = wait_status = 0
    while ended != child:  # process 1 also inherits orphans
        ended, wait_status = os.wait()
    status = os.waitstatus_to_exitcode(wait_status)
    return status if status >= 0 else 128 - status


def _reported(work: Callable[[], int]) -> int:
    try:
        return work()
    except OSError as error:
        remedy = (
            "If the build runs in a container, that container has to be privileged."
            if isinstance(error, PermissionError)
            else ""
        )
        print(f"{FAILURE}: {error}. {remedy}", file=sys.stderr, flush=True)
        return 125


def main(caller: str, root: str, marker: str, command: str, *shared: str) -> int:
    def as_process_one() -> int:
        """Mount the system and stay outside, since that is how packages tell that they are in a chroot."""
        _mount_system(root, marker)
        return _in_child(inside)

    def inside() -> int:
        sources = {path: os.path.realpath(path) for path in shared if os.path.isfile(path)}
        os.chroot(root)
        os.chdir("/")
        _share(sources, janitor)
        return _in_child(shell)

    def shell() -> int:
        for capability in _DROPPED.values():
            _call("prctl", _DROP_CAPABILITY, capability)
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        os.execv("/bin/sh", ["/bin/sh", "-c", command])

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    _call("prctl", _SET_DEATH_SIGNAL, signal.SIGKILL)
    if caller and os.getppid() != int(caller):  # it died before the signal was set
        return 1
    root = os.path.realpath(root)
    if root == "/":
        raise OSError("it is the build host's own root")
    os.umask(0o022)
    janitor = _start_janitor(root)
    _call("unshare", _NAMESPACES)
    return _in_child(as_process_one)


if __name__ == "__main__":
    sys.exit(_reported(lambda: main(*sys.argv[1:])))
