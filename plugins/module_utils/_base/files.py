"""Reading files, and the one way of writing them."""

from __future__ import annotations

import errno
import fcntl
import os
import stat
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from .commands import wait_until
from .errors import GpufleetError, about
from .text import decode

MAX_BYTES = 16 << 20
_MAX_LINKS = 40
_LOCK_SECONDS = 900  # another run holds the lock for as long as its service restart takes
_REMEDIES = {
    errno.EACCES: "Run with become.",
    errno.EPERM: "Run with become, and check lsattr for an immutable flag.",
    errno.ENOSPC: "Free some space and run again.",
    errno.EDQUOT: "Free some space and run again.",
    errno.EROFS: "Mount the file system writable, or change the image it comes from.",
    errno.EBUSY: "The file is a mount point; edit its source.",
}


def under(root: str, path: str) -> str:
    return os.path.join(root, path.lstrip("/"))


def resolve(path: str, root: str = "/") -> str:
    """Follow links as a system booted from `root` would, so that none leads out of an image."""
    if not path.isascii() and sys.getfilesystemencoding() != "utf-8":
        raise GpufleetError(
            f"{path}: this host's locale is not UTF-8, so the name would mean another file. "
            "Set LC_ALL to C.UTF-8 in the task's environment."
        )
    root, path = os.path.abspath(root), os.path.abspath(path)
    if not os.path.isdir(root):
        raise GpufleetError(f"The root {root} is not a directory. Check the path.")
    if os.path.commonpath([root, path]) != root:
        raise GpufleetError(f"{path} is outside root {root}. Give the whole path, such as {under(root, path)}.")
    resolved = root
    pending = os.path.relpath(path, root).split("/")
    links = 0
    while pending:
        part = pending.pop(0)
        candidate = os.path.normpath(os.path.join(resolved, part))
        if part == ".." and resolved == root:
            continue
        if part in ("", ".", "..") or not os.path.islink(candidate):
            resolved = candidate
            continue
        links += 1
        if links > _MAX_LINKS:
            raise GpufleetError(f"{path}: its symbolic links form a loop. Point the link at a file.")
        target = os.readlink(candidate)
        pending = target.split("/") + pending
        if target.startswith("/"):
            resolved = root
    return resolved


def read(path: str) -> bytes | None:
    """Read a regular file. Return None where there is none."""
    with explained(path, "read"):
        try:
            status = os.stat(path)
        except FileNotFoundError:
            return None
        if not stat.S_ISREG(status.st_mode):
            raise GpufleetError(f"{path}: not a regular file. Check the path.")
        if status.st_size > MAX_BYTES:
            raise GpufleetError(f"{path}: larger than 16 MiB, which no real configuration is. Check the path.")
        with open(path, "rb") as handle:
            return handle.read()


def read_text(path: str, root: str = "/", *, strict: bool = False) -> str:
    """Read a text, which is empty where there is no such file, or where a link to /dev/null masks it."""
    real = resolve(path, root)
    with about(path):
        return "" if real == under(root, "/dev/null") else decode(read(real) or b"", strict=strict)[0]


def peek(path: str) -> str:
    """Read a value from /sys or /proc, which is empty where it cannot be had."""
    try:
        with open(path, encoding="utf-8", errors="replace") as handle:
            return handle.read().strip()
    except OSError:
        return ""


def stamp(path: str) -> tuple[int, int] | None:
    """Return what differs once the file is written or replaced, or None where there is no file."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_ctime_ns


def names_in(directory: str) -> list[str]:
    try:
        return sorted(os.listdir(directory))
    except OSError:
        return []


def changed_at(path: str) -> float:
    """Tell when the file last changed, or its directory where it is gone. Unlike mtime, this cannot be set back."""
    return os.stat(_nearest_existing(path)).st_ctime


def _nearest_existing(path: str) -> str:
    while not os.path.exists(path):
        path = os.path.dirname(path)
    return path


@contextmanager
def explained(path: str, verb: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        remedy = _REMEDIES.get(error.errno or 0, "Check the path.")
        raise GpufleetError(f"{path}: cannot {verb} it: {error.strerror}. {remedy}") from error


def make_directory(path: str, mode: int = 0o755) -> None:
    if not os.path.isdir(path):
        make_directory(os.path.dirname(path))
        with explained(path, "create"), suppress(FileExistsError):
            os.mkdir(path, mode)
            os.chmod(path, mode)


_held: set[tuple[int, int]] = set()  # by device and inode, since links give a directory several names


@contextmanager
def locked(directory: str) -> Iterator[None]:
    """Lock the directory: a lock on the file itself would be lost with each rename."""
    status = os.stat(directory) if os.path.isdir(directory) else None
    if not status or (status.st_dev, status.st_ino) in _held:
        yield
        return
    identity = (status.st_dev, status.st_ino)
    with explained(directory, "lock"):
        descriptor = os.open(directory, os.O_RDONLY)
    try:
        if not wait_until(lambda: _try_lock(descriptor), _LOCK_SECONDS, interval=0.01):
            raise GpufleetError(
                f"{directory}: still locked after {_LOCK_SECONDS} s by another process. Find that process with "
                "`lslocks`, and run again once it has ended."
            )
        _held.add(identity)
        yield
    finally:
        _held.discard(identity)
        with suppress(OSError):  # a child that is stuck in the driver would keep it
            fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError as error:
        # NFS grants exclusive locks only on what is open for writing, which a directory cannot be.
        if error.errno not in (errno.EBADF, errno.ENOLCK, errno.EOPNOTSUPP):
            raise
    return True


def check_writable(path: str) -> None:
    """Raise what writing would, so that check mode can say it too."""
    if os.path.exists(path) and not os.stat(path).st_mode & 0o222:
        raise GpufleetError(
            f"{path}: read-only, so another tool probably manages it. Make the change with that tool, or allow the "
            "edit with `chmod u+w`."
        )
    directory = _nearest_existing(os.path.dirname(path))
    with explained(path, "write"):
        if not os.access(directory, os.W_OK):
            code = errno.EROFS if os.statvfs(directory).f_flag & os.ST_RDONLY else errno.EACCES
            raise OSError(code, os.strerror(code))


def check_replaceable(path: str, size: int) -> None:
    """Raise what replacing would, without writing. A change that spans hosts must not begin unless it can end."""
    real = resolve(path)
    check_writable(real)
    disk = os.statvfs(_nearest_existing(os.path.dirname(real)))
    with explained(path, "write"):
        code = 0
        if f" {real} " in peek("/proc/self/mountinfo"):
            code = errno.EBUSY
        elif os.path.exists(real) and not os.access(real, os.W_OK):  # which tells root of an immutable file
            code = errno.EPERM
        elif (disk.f_blocks and disk.f_bfree * disk.f_frsize <= size) or (disk.f_files and not disk.f_ffree):
            code = errno.ENOSPC
        if code:
            raise OSError(code, os.strerror(code))


def replace(
    path: str,
    content: bytes,
    mode: int = 0o644,
    validate: Callable[[str], None] | None = None,
    aside: str | None = None,
    like: str | None = None,
) -> None:
    """Write beside `path`, sync, validate and rename. The caller holds the directory's lock.

    `aside` is where to stage when a daemon loads every file of the directory. `like` lends its owner and mode.
    """
    directory = os.path.dirname(path)
    # A backup's own name has the time in it, so the next run would not find a draft that a killed one left.
    staged = os.path.join(aside or directory, f".{os.path.basename(like or path)}.gpufleet-new")
    with explained(path, "write"):
        try:
            with suppress(FileNotFoundError):
                os.unlink(staged)  # left by a run that was killed
            with open(os.open(staged, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as handle:
                handle.write(content)
                handle.flush()
                _copy_attributes(like or path, handle.fileno(), mode)
                os.fsync(handle.fileno())
            if validate:
                validate(staged)
            os.rename(staged, path)
        finally:
            with suppress(OSError):
                os.unlink(staged)
        _sync(directory)


def remove(path: str) -> None:
    with explained(path, "remove"), suppress(FileNotFoundError):
        os.unlink(path)
        _sync(os.path.dirname(path))


def back_up(path: str, content: bytes, aside: str | None = None) -> str:
    directory, name = os.path.split(path)
    stem = os.path.join(aside or directory, f"{name}.{time.strftime('%Y-%m-%d@%H:%M:%S')}")
    backup = f"{stem}~"
    count = 0
    while os.path.exists(backup):
        count += 1
        backup = f"{stem}.{count}~"
    replace(backup, content, like=path)
    return backup


def _copy_attributes(source: str, descriptor: int, mode_if_new: int) -> None:
    if not os.path.exists(source):
        os.fchmod(descriptor, mode_if_new)
        return
    wanted, present = os.stat(source), os.fstat(descriptor)
    if (wanted.st_uid, wanted.st_gid) != (present.st_uid, present.st_gid):
        os.fchown(descriptor, wanted.st_uid, wanted.st_gid)
    # SELinux labels and ACLs are extended attributes. Integrity hashes describe the old content.
    kept = {name: value for name, value in _attributes(source).items() if name not in ("security.ima", "security.evm")}
    inherited = _attributes(descriptor)
    if "system.posix_acl_access" in inherited.keys() - kept.keys():
        os.removexattr(descriptor, "system.posix_acl_access")
    for name, value in kept.items() - inherited.items():
        os.setxattr(descriptor, name, value)
    os.fchmod(descriptor, stat.S_IMODE(wanted.st_mode))


def _attributes(file: str | int) -> dict[str, bytes]:
    try:
        return {name: os.getxattr(file, name) for name in os.listxattr(file)}
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        return {}


def _sync(directory: str) -> None:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
