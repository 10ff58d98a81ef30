"""A user's directories around a job. Root makes the topmost one, and all within it is done as the user.

So a link or a mount that the user plants there can reach nothing that the user could not reach anyway.
"""

from __future__ import annotations

import errno
import os
import stat
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import NamedTuple

from .._base import commands, files, state_file, time_limit
from .._base.errors import GpufleetError
from .._system import sysfs
from . import config_text, storage_rules
from .storage_rules import TRASH, Policy

NOTES = "/run/gpufleet/enroot-jobs"  # for each user a lock, and an empty file for each job
_STEP_SECONDS, _DELETING_SECONDS = 3, 10
_OF_THE_SESSION = ("systemd", "(sd-pam)", "dbus-daemon", "dbus-broker", "dbus-broker-lau")
_AS_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class _Job(NamedTuple):
    number: str
    user: int
    group: int
    policy: Policy

    @property
    def folder(self) -> str:
        return f"{self.policy.storage}/uid-{self.user}"


def begin(environment: Mapping[str, str]) -> None:
    job = _job(environment)
    with _turn(job) as notes:
        os.close(os.open(f"{notes}/{job.number}", os.O_CREAT, 0o600))
        _in_time(lambda: _make(job), _STEP_SECONDS)


def end(environment: Mapping[str, str]) -> None:
    job = _job(environment)
    with _turn(job) as notes:
        files.remove(f"{notes}/{job.number}")
        is_last = not os.listdir(notes)
        has_trash = _in_time(lambda: _set_aside(job, is_last=is_last), _STEP_SECONDS)
    if has_trash:  # out of turn, so that no job has to wait for it
        _in_time(lambda: _delete(job), _DELETING_SECONDS)


def _job(environment: Mapping[str, str]) -> _Job:
    number, user, group = (environment.get(f"SLURM_JOB_{name}", "") for name in ("ID", "UID", "GID"))
    if not all(text.isascii() and text.isdigit() for text in (number, user, group)):
        raise GpufleetError("Slurm has not named the job, its user and its group")
    stored = state_file.load(
        storage_rules.POLICY_PATH, 1, {"storage": str, "keeps_containers": bool, "cache_days": int}
    )
    if not stored:
        raise GpufleetError(f"{storage_rules.POLICY_PATH} is gone. Run the role enroot again")
    return _Job(number, int(user), int(group), Policy(**stored))


@contextmanager
def _turn(job: _Job) -> Iterator[str]:
    """Keep this user's other prologs and epilogs waiting. Users cannot open the lock, so cannot hold it."""
    files.make_directory(NOTES, 0o700)
    files.make_directory(notes := f"{NOTES}/{job.user}", 0o700)
    with files.locked(notes):
        yield notes


def _in_time(work: Callable[[], object], seconds: float) -> object:
    try:
        return time_limit.call(work, seconds)
    except TimeoutError:
        raise GpufleetError(f"the work took more than {seconds} s, and goes on with the user's next job") from None


def _check_storage(storage: str) -> None:
    status = os.lstat(storage)
    is_sticky = stat.S_ISDIR(status.st_mode) and status.st_mode & stat.S_ISVTX
    if not is_sticky or status.st_uid != os.geteuid() or os.path.realpath(storage) != storage:
        raise GpufleetError(f"{storage} is not a directory of root's with the mode 1777")


def _is_users(job: _Job) -> bool:
    try:
        status = os.lstat(job.folder)
    except OSError:
        return False
    return stat.S_ISDIR(status.st_mode) and status.st_uid == job.user


def _make(job: _Job) -> None:
    storage = job.policy.storage
    if not os.path.lexists(storage):  # a scratch disk may have been mounted after the boot's tmpfiles
        if not os.path.isdir(os.path.dirname(storage)):
            raise GpufleetError(f"{os.path.dirname(storage)} is missing, and may be a disk that is not mounted")
        files.make_directory(storage, 0o1777)
    _check_storage(storage)
    if not _is_users(job):
        # Made under a name that nobody can guess, so that root never gives away what another has put there.
        os.mkdir(draft := f"{storage}/.new-{os.urandom(8).hex()}", 0o700)
        try:
            os.chown(draft, job.user, job.group, follow_symlinks=False)
            _put_in_place(job, draft)
        finally:
            with suppress(OSError):
                os.rmdir(draft)
    _become_user(job)
    for name in config_text.PATHS.values():
        with suppress(FileExistsError):
            os.mkdir(name, 0o700)


def _put_in_place(job: _Job, draft: str) -> None:
    if os.path.lexists(job.folder) and not _is_users(job):
        os.rename(job.folder, f"{job.folder}.taken-{os.urandom(4).hex()}")
    try:
        os.rename(draft, job.folder)
    except OSError as error:
        if not (error.errno in (errno.ENOTEMPTY, errno.EEXIST) and _is_users(job)):  # Enroot has just made it
            raise


def _become_user(job: _Job) -> None:
    """Take the user's rights, and go into the user's directory. The real id stays, so that it is no work of theirs."""
    if os.geteuid() != job.user:
        os.setgroups([])
        os.setgid(job.group)
        os.setresuid(-1, job.user, job.user)
    os.fchdir(folder := os.open(job.folder, _AS_FOLDER))
    if os.fstat(folder).st_uid != job.user:
        raise GpufleetError(f"{job.folder} is not the user's")
    os.fchmod(folder, 0o700)


def _set_aside(job: _Job, *, is_last: bool) -> bool:
    """Move what is to go out of Enroot's sight, which is quick. Say whether there is anything to delete."""
    if not _is_users(job):
        return False
    _check_storage(job.policy.storage)
    with open(sysfs.at("/proc/self/mountinfo"), encoding="utf-8", errors="replace") as mountinfo:
        table = storage_rules.mounts(mountinfo.read())
    if storage_rules.is_networked(kind := storage_rules.kind_at(job.policy.storage, table)):
        raise GpufleetError(f"{job.policy.storage} is on {kind}, where jobs on other nodes may be using it")
    if inner := next((mount.place for mount in table if mount.place.startswith(f"{job.folder}/")), None):
        raise GpufleetError(f"something is mounted at {inner!a}")
    is_last = is_last and not _has_processes(job.user)  # of a login, or of a job that began without the prolog
    _become_user(job)
    trash = f"{TRASH}{job.number}-{os.urandom(4).hex()}"
    for name in config_text.PATHS.values():
        try:
            folder = os.open(name, _AS_FOLDER)
        except OSError:  # the user has put something else there
            continue
        for number, entry in enumerate(os.listdir(folder)):
            with suppress(FileNotFoundError):
                if _goes(job, name, entry, os.lstat(entry, dir_fd=folder), is_last=is_last):
                    _move(entry, folder, trash, f"{name}-{number}")
    return any(name.startswith(TRASH) for name in os.listdir())


def _goes(job: _Job, folder: str, name: str, status: os.stat_result, *, is_last: bool) -> bool:
    if folder == "data":
        return storage_rules.container_goes(name, job.number, job.policy, is_last=is_last)
    if folder == "cache" and is_last:
        return storage_rules.layer_goes(name, max(0, time.time() - max(status.st_atime, status.st_mtime)), job.policy)
    return is_last


def _move(name: str, folder: int, trash: str, new_name: str) -> None:
    os.makedirs(trash, 0o700, exist_ok=True)
    status = os.lstat(name, dir_fd=folder)
    with suppress(PermissionError):  # what is not the user's stays
        if stat.S_ISDIR(status.st_mode) and not status.st_mode & stat.S_IWUSR:  # or it could not be moved
            os.chmod(name, 0o700, dir_fd=folder)
        os.rename(name, f"{trash}/{new_name}", src_dir_fd=folder)


def _has_processes(user: int) -> bool:
    sysfs.require_all_processes()
    for folder in sysfs.process_folders():
        status = files.peek(f"{folder}/status")
        is_users = f"\nUid:\t{user}\t" in status and "\nState:\tZ" not in status
        if is_users and status.partition("\n")[0].removeprefix("Name:\t") not in _OF_THE_SESSION:
            return True
    return False


def _delete(job: _Job) -> None:
    _become_user(job)
    trash = [f"./{name}" for name in os.listdir() if name.startswith(TRASH)]
    remove = ["rm", "-rf", "--one-file-system", *trash]
    if not commands.run(remove, 2 * _DELETING_SECONDS).ok:  # images have directories that their owner may not write
        unlock = ["-xdev", "-type", "d", "!", "-perm", "-700", "-exec", "chmod", "u+rwx", "{}", ";"]
        commands.run(["find", *trash, *unlock], 2 * _DELETING_SECONDS)
        commands.output(remove, 2 * _DELETING_SECONDS)
