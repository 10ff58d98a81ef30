"""Running containers, whichever engine or user started them. Each is found by the process that watches over it."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from .._base.files import names_in, peek
from . import processes


class Container(NamedTuple):
    name: str
    spec: dict[str, Any] | None  # its OCI spec; None where that cannot be read, as on a home that root is kept out of
    is_roots: bool


def running() -> list[Container]:
    found: dict[str, Container] = {}
    for folder, name in processes.called("containerd-shim", "conmon", "conmonrs"):
        for identity, bundle in _of_shim(folder) if name == "containerd-shim" else _of_conmon(folder):
            if identity not in found:
                spec = _spec(bundle)
                with suppress(FileNotFoundError):  # it has ended meanwhile
                    found[identity] = Container(identity[:12], spec, os.stat(folder).st_uid == 0)
    return list(found.values())


def _of_shim(folder: str) -> Iterator[tuple[str, str]]:
    """List the id and bundle of each of a shim's containers. It runs in the first one's bundle, beside the others."""
    if not (own := processes.working_directory(folder)):
        yield _unnamed(folder), ""
        return
    tasks = f"{folder}/root{os.path.dirname(own)}"  # a rootless daemon has mounts of its own
    if not (names := names_in(tasks)) and not os.path.isdir(tasks):
        yield os.path.basename(own), ""
    for name in names:
        if pid := peek(f"{tasks}/{name}/init.pid"):
            if os.path.exists(f"{folder}/root/proc/{pid}"):
                yield name, f"{tasks}/{name}"
        elif name == os.path.basename(own):  # it is starting, or runs in a virtual machine
            yield name, f"{tasks}/{name}"


def _of_conmon(folder: str) -> Iterator[tuple[str, str]]:
    """Give the id and bundle of a container of Podman's or CRI-O's."""
    argv = processes.arguments(folder)
    following = dict(zip(argv, argv[1:]))
    if not {"-e", "--exec"} & {*argv}:
        bundle = following.get("-b") or following.get("--bundle")
        name = following.get("-c") or following.get("--cid") or _unnamed(folder)
        yield name, f"{folder}/root{bundle}" if bundle else ""


def _unnamed(folder: str) -> str:
    return f"pid-{os.path.basename(folder)}"


def _spec(bundle: str) -> dict[str, Any] | None:
    try:
        return dict(json.loads(peek(f"{bundle}/config.json"))) if bundle else None
    except ValueError:
        return None
