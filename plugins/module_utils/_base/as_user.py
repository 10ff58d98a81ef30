"""Working as another user. Root must not follow links that a user controls, and cannot write to an NFS home."""

from __future__ import annotations

import os
import pwd
from collections.abc import Callable
from typing import Any

from . import time_limit
from .errors import GpufleetError
from .run import Run

_SECONDS = 1800
_ACCOUNT = ("actions", "pending", "warnings", "diffs", "backup_files", "remembered")


def call(run: Run, name: str, root: str, work: Callable[[Run], object]) -> None:
    if root != "/":
        raise GpufleetError("The options user and root cannot be combined. In an image, give the file's path instead.")
    try:
        account = pwd.getpwnam(name)
    except KeyError:
        raise GpufleetError(f"There is no user {name} on this host. Check the name.") from None
    if os.geteuid() not in (0, account.pw_uid):
        raise GpufleetError(f"Only root or {name} can configure {name}'s Docker. Run with become.")

    def in_child() -> dict[str, Any]:
        _become(account)
        own = Run(run.check_mode, run.backup, toolkit_coming=run.toolkit_coming)
        failure = None
        try:
            work(own)
        except GpufleetError as error:
            failure = str(error)
        return {"failure": failure, **vars(own.digest), **{field: getattr(own, field) for field in _ACCOUNT}}

    try:
        answer = time_limit.call(in_child, _SECONDS)
    except TimeoutError:
        raise GpufleetError(
            f"The work on {name}'s Docker did not end within {_SECONDS} s. Check that {name}'s home directory can be "
            "read."
        ) from None
    run.remember(*answer["remembered"])
    for action in answer["actions"]:
        run.act(f"as {name}: {action}", interrupts=action in answer["interruptions"])
    run.pending += [f"as {name}: {line}" for line in answer["pending"]]
    run.digest.leftovers += answer["leftovers"]
    run.digest.notices += answer["notices"]
    run.warnings += answer["warnings"]
    run.diffs += answer["diffs"]
    run.backup_files += answer["backup_files"]
    if answer["failure"]:
        raise GpufleetError(answer["failure"])


def _become(account: pwd.struct_passwd) -> None:
    if os.geteuid() != account.pw_uid:
        os.initgroups(account.pw_name, account.pw_gid)
        os.setgid(account.pw_gid)
        os.setuid(account.pw_uid)
    os.chdir("/")
    for variable in ("XDG_CONFIG_HOME", "DBUS_SESSION_BUS_ADDRESS", "TMPDIR"):
        os.environ.pop(variable, None)
    os.environ.update(HOME=account.pw_dir, USER=account.pw_name, XDG_RUNTIME_DIR=f"/run/user/{account.pw_uid}")
