"""The cluster's key: munge's, or the one that auth/slurm keeps beside slurm.conf."""

from __future__ import annotations

import base64
import hashlib
import os
import shutil
from contextlib import suppress

from .._base import files
from .._base.config_file import write_binary
from .._base.run import Run
from . import copies, daemons
from .cluster.plan_rules import Key
from .conf.document_text import Document

MUNGE = "munge"
SLURMS_OWN = ("slurm.jwks", "slurm.key")  # Slurm reads the first that exists


def path_of(kind: str, config: str) -> str:
    return daemons.munge_key_path() if kind == MUNGE else copies.path_of(kind, config)


def digests(config: str) -> dict[str, str]:
    return {kind: _digest(path_of(kind, config)) for kind in (MUNGE, *SLURMS_OWN)}


def of_controller(main: Document) -> Key:
    kind = MUNGE
    if main.get("AuthType").lower().endswith("slurm"):
        kind = next((name for name in SLURMS_OWN if os.path.exists(path_of(name, main.path))), SLURMS_OWN[-1])
    path = path_of(kind, main.path)
    return Key(kind, path, _digest(path), main.get("SlurmUser", "root"))


def read(key: Key) -> dict[str, str]:
    with open(key.path, "rb") as file:
        return {"content": base64.b64encode(file.read()).decode()}


def is_to_be_made(key: Key) -> bool:
    """Say whether the cluster has no key yet. A running munged has one, even where its file is gone."""
    return key.kind == MUNGE and not key.digest and not daemons.is_running(daemons.MUNGE)


def make(run: Run, key: Key) -> None:
    _write(run, key, key.path, os.urandom(1024), f"create {key.path}")


def is_lacking(key: Key, config: str) -> bool:
    """Say whether this host is to get the key. That of a host whose Slurm daemons run is never replaced."""
    if daemons.is_running(daemons.CONTROLLER) or daemons.runs_as_node():
        return False
    return not key.digest or _digest(path_of(key.kind, config)) != key.digest


def take(run: Run, key: Key, content: str, config: str, *, is_controller: bool) -> None:
    """Give this host the controller's key if it lacks that, and have munged run with it. `content` is in base64."""
    replaces = not is_controller and is_lacking(key, config)
    if replaces:
        path, wanted = path_of(key.kind, config), base64.b64decode(content)
        present = files.read(path)
        if present and wanted and present != wanted and not run.check_mode:
            files.back_up(path, present)
        _write(run, key, path, wanted, f"copy the controller's key to {path}")
    if key.kind != MUNGE:
        return
    if not daemons.is_running(daemons.MUNGE):
        if run.act(f"start {daemons.MUNGE.name}"):
            daemons.MUNGE.require("start")
    elif replaces and run.act(f"restart {daemons.MUNGE.name}", interrupts=True):
        daemons.MUNGE.require("restart")


def _write(run: Run, key: Key, path: str, content: bytes, description: str) -> None:
    write_binary(run, path, content, description, mode=0o400)
    if run.check_mode:
        return
    if key.kind == MUNGE:
        shutil.chown(path, "munge", "munge")
    else:
        with suppress(LookupError):  # slurmd takes one of root's too
            shutil.chown(path, key.owner)


def _digest(path: str) -> str:
    return hashlib.sha256(key).hexdigest()[:16] if (key := files.read(path)) else ""
