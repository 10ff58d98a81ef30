"""Keeps out of an image the secrets and ids that packages make, which every node cloned from it would share."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatch

from .._base import files, state_file
from .._system import kernel

SSH_HOST_KEYS = "/etc/ssh/ssh_host_*"
MUNGE_KEY = "/etc/munge/munge.key"  # the package makes one, which matches no cluster's
_MACHINE_ID = "/etc/machine-id"
_ISCSI_NAME = "/etc/iscsi/initiatorname.iscsi"
_SIGNING_KEYS = ("/var/lib/dkms/mok.*", "/var/lib/shim-signed/mok/MOK.*")
_UNSET = ("", "uninitialized", "GenerateName=yes")
_PATTERNS = (
    SSH_HOST_KEYS,
    _MACHINE_ID,
    "/var/lib/dbus/machine-id",
    *_SIGNING_KEYS,
    "/etc/nvme/hostnqn",
    "/etc/nvme/hostid",
    _ISCSI_NAME,
    "/var/lib/docker/engine-id",
    "/etc/docker/key.json",
    "/var/lib/containerd/io.containerd.grpc.v1.introspection/uuid",
    "/var/lib/systemd/random-seed",
    "/var/lib/systemd/credential.secret",
    MUNGE_KEY,
)
# Lists what the image had before, so that the run after a killed one can tell what the build made.
_NOTE = f"{state_file.DIRECTORY}/build-in-progress.json"


def present() -> list[str]:
    paths = (path for pattern in _PATTERNS for path in sorted(glob.glob(pattern)))
    return [path for path in paths if not os.path.islink(path) and files.peek(path) not in _UNSET]


def is_signing_key(path: str) -> bool:
    return any(fnmatch(path, pattern) for pattern in _SIGNING_KEYS)


def clear(path: str) -> None:
    """Clear a secret, so that each node makes its own. That is not recorded, since the record stays in the image."""
    if path == _MACHINE_ID:  # systemd fills an empty one in; without one it would ask questions at the console
        files.replace(path, b"")
    elif path == _ISCSI_NAME and kernel.is_debians():  # there iscsid does not start without the file
        files.replace(path, b"GenerateName=yes\n")
    else:
        files.remove(path)


def was_interrupted() -> bool:
    return os.path.exists(_NOTE)


@contextmanager
def not_kept() -> Iterator[None]:
    note = state_file.load(_NOTE, 1, {"secrets": list}) or {"secrets": present()}
    files.make_directory(state_file.DIRECTORY)
    files.replace(_NOTE, state_file.dumps(1, note).encode())
    try:
        yield
    finally:
        for path in set(present()) - set(note["secrets"]):
            clear(path)
        files.remove(_NOTE)
