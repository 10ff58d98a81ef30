"""The directory in which each user gets one, and the policy by which the epilog cleans those."""

from __future__ import annotations

import os
import stat

from .._base import files, leftovers, state_file
from .._base.config_file import edit_text, remove_text
from .._base.errors import GpufleetError
from .._base.run import Run
from .._system import sysfs
from .._system.platform import Platform
from . import config_text, installation, installer, storage_rules
from .config import Config
from .paths import TMPFILES
from .settings import EnrootSettings


def choose(run: Run, platform: Platform, settings: EnrootSettings, config: Config, *, is_new: bool) -> str:
    """Give the storage, or nothing for an Enroot that keeps the paths that it has."""
    present, default = config_text.storage_of(config.ours), os.path.realpath(storage_rules.DEFAULT)
    if settings.storage:
        storage_rules.check(settings.storage.rstrip("/"))
        storage_rules.check(wanted := os.path.realpath(settings.storage))
    elif present:
        is_ours = any(entry["name"] in installer.PACKAGES for entry in leftovers.noted(run, "package"))
        wanted = default if is_ours or present == default else ""
        if wanted != present and not leftovers.should_prune(run, f"enroot_storage {present}"):
            wanted = present
    else:
        wanted = default if is_new else ""
    if all(key in config.sites for key in config_text.PATHS) and not settings.storage:
        return ""
    if wanted:
        _check_place(wanted)
    is_moving = wanted != present and not is_new and not all(key in config.sites for key in config_text.PATHS)
    if is_moving and not platform.is_image:
        if _may_move(run, platform, f"Enroot's directories to {wanted or 'its own defaults'}"):
            earlier = present or "its earlier data path"
            run.digest.notices.append(f"Users' containers stay in {earlier}, where Enroot no longer looks.")
        else:
            wanted = present
    return wanted


def _may_move(run: Run, platform: Platform, move: str) -> bool:
    if (reason := installation.obstacle()) and not platform.settings.allow_container_stop:
        run.pending.append(f"moving {move}, since {reason}. Run again once those processes have ended.")
        return False
    run.act(f"move {move}", interrupts=bool(reason))
    return True


def _check_place(storage: str) -> None:
    if os.path.lexists(storage):
        status = os.lstat(storage)
        is_ready = stat.S_ISDIR(status.st_mode) and stat.S_IMODE(status.st_mode) == 0o1777 and status.st_uid == 0
        if not is_ready:
            raise GpufleetError(
                f"{storage} is not a directory of root's with the mode 1777. Make it one, or set enroot_storage to a "
                "directory that is not there yet."
            )
    parent = storage
    while (parent := os.path.dirname(parent)) != "/":
        if os.path.exists(parent) and not _is_roots_alone(os.stat(parent)):
            raise GpufleetError(
                f"Users other than root can rename what is in {parent}, and so take over users' containers. Set "
                "enroot_storage to a place outside that directory, or give the directory to root and set its sticky "
                "bit."
            )


def _is_roots_alone(status: os.stat_result) -> bool:
    writers = status.st_mode & (0o002 if status.st_gid == 0 else 0o022)
    return status.st_uid == 0 and bool(status.st_mode & stat.S_ISVTX or not writers)


def ensure(run: Run, settings: EnrootSettings, storage: str) -> None:
    if not storage:
        for path in (TMPFILES, storage_rules.POLICY_PATH):
            remove_text(run, path)
        if not settings.keep_containers:
            run.pending.append(
                "deleting containers for enroot_keep_containers: false, since the epilog cleans only enroot_storage. "
                "Set enroot_storage too."
            )
        return
    if not os.path.isdir(storage) and run.act(f"create {storage}"):
        files.make_directory(storage, 0o1777)
    edit_text(run, TMPFILES, lambda _: f"# Written by gpufleet.\nd {storage} 1777 root root -\n")
    policy = storage_rules.Policy(storage, settings.keep_containers, settings.cache_days)
    edit_text(run, storage_rules.POLICY_PATH, lambda _: state_file.dumps(1, policy._asdict()))


def name_risks(run: Run, platform: Platform, config: Config, storage: str) -> None:
    if (cache := config.sites.get("ENROOT_CACHE_PATH")) and not cache.is_per_user:
        run.warnings.append(
            f"{cache.place} seems to give several users one cache, in which they can read and change each other's "
            "images. Put $(id -u) into that path, or delete the line."
        )
    if platform.is_image:
        return
    table = storage_rules.mounts(files.peek(sysfs.at("/proc/self/mountinfo")))
    places = {
        line.fixed_folder: f"Change the path in {line.place} to a local disk"
        for key, line in config.sites.items()
        if key in config_text.PATHS
    }
    if storage:
        places[storage] = "The epilog cleans nothing there. Set enroot_storage to a directory on local disk"
    elif not {"ENROOT_CACHE_PATH", "ENROOT_DATA_PATH"} <= config.sites.keys():
        places["/home"] = "Enroot uses the users' homes unless you set enroot_storage to a directory on local disk"
    for place, remedy in places.items():
        if place and storage_rules.is_networked(kind := storage_rules.kind_at(os.path.realpath(place), table)):
            run.warnings.append(
                f"{place} is on a network file system ({kind}), where Enroot's imports are slow or fail, and nodes "
                f"get into each other's way. {remedy}."
            )
