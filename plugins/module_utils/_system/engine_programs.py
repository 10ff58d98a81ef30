"""Which container engines are installed. No daemon is asked, since asking can start one."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from .._base import commands, files, time_limit, versions
from .._base.errors import GpufleetError
from .fact_types import EngineFacts

_PROGRAMS = {
    "docker": "dockerd",
    "docker_snap": "/snap/docker/current/bin/dockerd",
    **{name: name for name in ("containerd", "crio", "podman", "k3s", "rke2")},
}
SECONDS = 120  # for all; each program has a shorter limit of its own
_versions: dict[str, str | None] = {}  # by a file's path and stamp, since a daemon's program is slow to start


def installed() -> dict[str, EngineFacts]:
    paths = {
        engine: commands.which(program) or commands.which(f"/opt/{program}/bin/{program}")
        for engine, program in _PROGRAMS.items()
    }
    return {engine: {"path": path, "version": version_of(path)} for engine, path in paths.items() if path}


def version_of(program: str) -> str | None:
    stamp = files.stamp(commands.which(program) or program)
    if not stamp:
        return None
    if (key := f"{program} {stamp}") not in _versions:
        _versions[key] = versions.find(commands.run([program, "--version"], timeout=10).stdout)
    return _versions[key]


@contextmanager
def asked_meanwhile() -> Iterator[None]:
    """Have a child process ask the engines for their versions, while this one does other work."""

    def ask() -> dict[str, str | None]:
        installed()
        return _versions

    child = time_limit.Call(ask, SECONDS)
    try:
        yield
    finally:
        with suppress(TimeoutError, GpufleetError):  # whoever needs a version then asks again
            _versions.update(child.result())


def toolkit_birth() -> float:
    """Tell when it was first installed, or 0 where that is not known. An upgrade keeps its package's directories."""
    born = commands.run(["stat", "--format=%.9W", "/usr/share/doc/nvidia-container-toolkit"])
    return float(born.stdout) if born.ok and born.stdout[:1].isdigit() else 0


def rootless_docker_users() -> list[int]:
    """List the ids of users whose rootless daemon has a socket."""
    users = filter(str.isdigit, files.names_in("/run/user"))
    return [int(uid) for uid in users if os.path.exists(f"/run/user/{uid}/docker.sock")]


def operators_toolkit() -> str | None:
    """Find a file which shows that the GPU Operator has put its own toolkit here."""
    signs = (
        "/run/nvidia/toolkit/toolkit.pid",
        "/run/nvidia/toolkit.pid",
        "/usr/local/nvidia/toolkit/nvidia-container-runtime",  # only this outlasts a reboot
    )
    return next(filter(os.path.exists, signs), None)
