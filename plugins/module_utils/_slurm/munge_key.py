"""munge's key on nodes that boot from an image: fetched at each boot, or kept in the image where the site asks."""

from __future__ import annotations

import base64
import os
import re
import shutil
import subprocess
import time
from typing import TYPE_CHECKING

from .._base import commands, files, state_file
from .._base.config_file import edit_text, remove_text, write_binary
from .._base.errors import GpufleetError
from .._base.run import Run
from .._system import units
from .._system.own_names import TOOL
from . import daemons

if TYPE_CHECKING:
    from .settings import BootSettings

UNIT = "gpufleet-munge-key.service"
_UNIT_PATH, _SOURCE_PATH = f"/etc/systemd/system/{UNIT}", "/etc/gpufleet/munge-key.json"
_UNIT_TEXT = f"""\
# Written by gpufleet.
[Unit]
Description=Fetch the cluster's key for munge
Wants=network-online.target
After=network-online.target remote-fs.target
Before=munge.service

[Service]
Type=oneshot
RemainAfterExit=yes
TimeoutStartSec=300
ExecStart={TOOL} slurm key

[Install]
WantedBy=multi-user.target munge.service
"""
_PATIENCE, _PAUSE, _COMMAND_SECONDS = 120, 2, 60
_LEAST_BYTES = 32  # munged takes no shorter key


def check(boot: BootSettings) -> None:
    if sum(map(bool, (boot.munge_key_source, boot.munge_key_command, boot.munge_key_in_image))) > 1:
        raise GpufleetError(
            "Set only one of slurm_gpu_munge_key_source, slurm_gpu_munge_key_command and slurm_gpu_munge_key_in_image."
        )
    if boot.munge_key_source and not os.path.isabs(boot.munge_key_source):
        raise GpufleetError(f"slurm_gpu_munge_key_source is {boot.munge_key_source!r}. Give its whole path on a node.")
    if boot.munge_key_command and re.search(r"\s", boot.munge_key_command[0]):
        raise GpufleetError("Write slurm_gpu_munge_key_command as a list, with the program and each argument apart.")


def is_fetched(boot: BootSettings) -> bool:
    return bool(boot.munge_key_source or boot.munge_key_command)


def arrange(run: Run, boot: BootSettings, key: str) -> None:
    """Put `key`, which is in base64, into the image, or have each boot fetch one."""
    path = daemons.munge_key_path()
    if key and files.read(path) != (content := _checked(base64.b64decode(key), boot.munge_key_in_image)):
        write_binary(run, path, content, f"put munge's key into the image, as {path}", mode=0o400)
        if not run.check_mode:
            shutil.chown(path, "munge", "munge")
    if not is_fetched(boot):
        units.take_down(run, UNIT)
        for ours in (_UNIT_PATH, _SOURCE_PATH):
            remove_text(run, ours)
        return
    source = state_file.dumps(1, {"path": boot.munge_key_source, "command": boot.munge_key_command}).encode()
    if files.read(_SOURCE_PATH) != source:  # a command may hold a token
        write_binary(run, _SOURCE_PATH, source, f"write {_SOURCE_PATH}", mode=0o600)
    edit_text(run, _UNIT_PATH, lambda _: _UNIT_TEXT)
    units.bring_up(run, UNIT, start=False)


def fetch() -> None:
    """Fetch the key on a node, before munged starts. The network or a mount may be late."""
    if not (source := state_file.load(_SOURCE_PATH, 1, {"path": str, "command": list})):
        raise GpufleetError(f"{_SOURCE_PATH}: no such file. Build the image with slurm_gpu_munge_key_source.")
    deadline = time.monotonic() + _PATIENCE
    while True:
        try:
            key = _printed_by(source["command"]) if source["command"] else _read(source["path"])
            break
        except GpufleetError:
            if time.monotonic() > deadline:
                raise
            time.sleep(_PAUSE)
    if files.read(path := files.resolve(daemons.munge_key_path())) != key:
        files.replace(path, key, mode=0o400)
    shutil.chown(path, "munge", "munge")


def _read(path: str) -> bytes:
    if (key := files.read(path)) is None:
        raise GpufleetError(f"{path}: no such file. Check slurm_gpu_munge_key_source, and that it is mounted.")
    return _checked(key, path)


def _printed_by(argv: list[str]) -> bytes:
    """Run the site's command, and keep its arguments out of the journal."""
    environment = {**os.environ, "PATH": commands.search_path()}
    try:
        result = subprocess.run(
            argv, input=b"", capture_output=True, timeout=_COMMAND_SECONDS, env=environment, check=False
        )
    except subprocess.TimeoutExpired:
        raise GpufleetError(
            f"{argv[0]} gave no key within {_COMMAND_SECONDS} s. Check slurm_gpu_munge_key_command."
        ) from None
    except OSError as error:
        raise GpufleetError(f"{argv[0]}: {error.strerror}. Check slurm_gpu_munge_key_command.") from error
    if result.returncode:
        said = result.stderr.decode(errors="replace").strip()[-300:]
        raise GpufleetError(f"{argv[0]} failed with status {result.returncode}, and gave no key: {said}")
    return _checked(result.stdout, f"The output of {argv[0]}")


def _checked(key: bytes, origin: str) -> bytes:
    if len(key) < _LEAST_BYTES:
        raise GpufleetError(f"{origin} has {len(key)} bytes, and munge needs {_LEAST_BYTES}. Give the cluster's key.")
    return key
