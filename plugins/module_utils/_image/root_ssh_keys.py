"""Copies root's SSH files from a reference image."""

from __future__ import annotations

import base64
import os
from collections.abc import Mapping

from .._base import files
from .._base.config_file import write_binary
from .._base.errors import GpufleetError
from .._base.run import Run
from . import root_directory

_DIRECTORY = "/root/.ssh"
_LISTS = ("authorized_keys", "authorized_keys2", "known_hosts")


def pack(reference: str) -> dict[str, str]:
    """Read the files on the build host, and give them by name in base64."""
    if not os.path.isdir(reference):
        raise GpufleetError(
            f"{reference}: no such directory on the build host. Check dgx_image_ssh_keys_from, or on Bright "
            "bright_ssh_keys_from."
        )
    directory = root_directory.resolve(reference, _DIRECTORY)
    paths = {name: files.resolve(f"{directory}/{name}", reference) for name in files.names_in(directory)}
    found = {name: files.read(path) or b"" for name, path in paths.items() if os.path.isfile(path)}
    if not found:
        raise GpufleetError(
            f"{reference} has no files in {_DIRECTORY}. Check dgx_image_ssh_keys_from, or on Bright "
            "bright_ssh_keys_from."
        )
    return {name: base64.b64encode(content).decode() for name, content in found.items()}


def install(run: Run, packed: Mapping[str, str], root: str = "/") -> None:
    """Write the files, merging lists and backing up any other that differs. No content reaches a diff or the record."""
    for name, encoded in packed.items():
        path = root_directory.resolve(root, f"{_DIRECTORY}/{name}")
        wanted = base64.b64decode(encoded)
        present = files.read(path)
        if present and name in _LISTS:
            wanted = _merged(present, wanted)
        if wanted == present:
            continue
        if not run.check_mode:
            files.make_directory(os.path.dirname(path), 0o700)
            if present and name not in _LISTS:
                files.back_up(path, present)
        write_binary(run, path, wanted, f"copy {path} from the reference image", mode=0o600)


def _merged(present: bytes, wanted: bytes) -> bytes:
    known = [line.split() for line in present.removeprefix(b"\xef\xbb\xbf").splitlines()]
    lines = wanted.removeprefix(b"\xef\xbb\xbf").splitlines()
    added = b"".join(line + b"\n" for line in lines if line.split() and line.split() not in known)
    return present.removesuffix(b"\n") + b"\n" + added if added else present
