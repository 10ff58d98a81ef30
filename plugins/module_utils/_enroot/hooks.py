"""The scripts that Enroot runs before a container starts: its own optional ones, and ours for the fabric."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from .._base import files, leftovers
from .._base.config_file import edit_text
from .._base.errors import GpufleetError
from .._base.run import Run
from .installation import Installation
from .paths import HOOKS

_OF_A_RELEASE = ("50-mig-config.sh", "50-sharp.sh", "50-slurm-pmi.sh", "50-slurm-pytorch.sh")
_FABRIC = "90-gpufleet-fabric.sh"
# MELLANOX_VISIBLE_DEVICES=all would fail on a node without such cards, and hide those of other makers.
_FABRIC_TEXT = """\
#!/bin/sh
# Written by gpufleet. A container gets the node's settings for NCCL and its RDMA devices, if it has any.
if [ -f /etc/nccl.conf ]; then
    echo '/etc/nccl.conf /etc/nccl.conf none x-create=file,bind,ro,nosuid,nodev,noexec,private' >>"$ENROOT_MOUNTS"
fi
# They are missing where /dev is restricted. A user who chooses among them gets only those.
if [ ! -e "$ENROOT_ROOTFS/dev/infiniband" ] && [ -z "${MELLANOX_VISIBLE_DEVICES-}" ] &&
    ! grep -q '^MELLANOX_VISIBLE_DEVICES=' "$ENROOT_ENVIRON"; then
    for device in /dev/infiniband/uverbs* /dev/infiniband/rdma_cm; do
        [ ! -e "$device" ] || echo "$device $device none x-create=file,bind,rw,nosuid,noexec,private"
    done >>"$ENROOT_MOUNTS"
fi
"""


def check(names: Sequence[str], present: Installation | None) -> None:
    known = files.names_in(present.optional_hooks) if present else []
    for name in names:
        if name not in (*known, *_OF_A_RELEASE):
            raise GpufleetError(f"enroot_hooks has {name!r}. Choose from {', '.join(known or _OF_A_RELEASE)}.")


def enable(run: Run, enroot: Installation, names: Sequence[str], *, is_previewed: bool) -> None:
    folder = f"{enroot.folder}/{HOOKS}"
    enabled = {_purpose(name) for name in files.names_in(folder)}
    for name in dict.fromkeys(names):
        link, target = f"{folder}/{name}", f"{enroot.optional_hooks}/{name}"
        if _purpose(name) in enabled:  # a site's copy may have another number, and changes of its own
            if os.path.lexists(link) and not os.access(link, os.X_OK):
                run.pending.append(
                    f"enabling the hook {name}, since Enroot skips {link}. Make that file executable, or delete it."
                )
        elif not (is_previewed or os.path.exists(target)):
            run.pending.append(
                f"enabling the hook {name}, since {target} is missing. Take that hook out of enroot_hooks."
            )
        elif run.act(f"link {link}"):
            run.remember({"kind": "file", "name": link})
            files.make_directory(folder)
            with files.explained(link, "create"):
                os.symlink(target, link)
    for entry in leftovers.noted(run, "file"):
        path = entry["name"]
        is_unasked = os.path.dirname(path) == folder and os.path.basename(path) not in names and os.path.islink(path)
        if is_unasked and leftovers.should_prune(run, path) and run.act(f"remove {path}"):
            files.remove(path)
            leftovers.forget(run, entry)


def _purpose(name: str) -> str:
    return re.sub(r"^[0-9]+-", "", name)


def for_fabric(run: Run, enroot: Installation, *, is_wanted: bool) -> None:
    path = f"{enroot.folder}/{HOOKS}/{_FABRIC}"
    if not is_wanted:
        leftovers.of_file(run, leftovers.file_entry(run, path))
        return
    is_written = edit_text(run, path, lambda _: _FABRIC_TEXT)
    if not os.access(path, os.X_OK) and (not run.check_mode if is_written else run.act(f"make {path} executable")):
        os.chmod(path, 0o755)
