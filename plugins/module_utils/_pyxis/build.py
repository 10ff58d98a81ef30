"""Compiles Pyxis with its guard, and puts it in place once Slurm has loaded it."""

from __future__ import annotations

import hashlib
import io
import os
import tarfile
import tempfile
import zlib
from collections.abc import Callable

from .._base import commands, download, files
from .._base.errors import GpufleetError
from .._base.run import Run
from .._slurm.api import daemons
from . import pyxis_rules
from .pyxis_rules import Source
from .stack_text import PLUGIN

_MAX_BYTES = 32 << 20  # of the archive, and of what it holds. Pyxis has well under 1 MB
_MAX_FILES = 5000
_SECONDS = 600
_GUARDED = ("init", "init_post_opt", "task_init")


def stamp(source: Source, guard: str, version: str | None) -> str:
    """Give the text by which a build tells what it was made from."""
    digest = hashlib.sha256(f"{source.sha256}{guard}".encode()).hexdigest()[:16]
    return f"gpufleet {digest} for Slurm {pyxis_rules.release(version)};"


def is_current(wanted: str) -> bool:
    return wanted.encode() in (files.read(PLUGIN) or b"")


def fetch(source: Source) -> bytes:
    content = download.fetch(source.url, _MAX_BYTES, mirror="pyxis_source_url")
    if (digest := hashlib.sha256(content).hexdigest()) != source.sha256:
        raise GpufleetError(
            f"{source.url} has the checksum {digest}, and not {source.sha256}, so Pyxis was not built. Check "
            "pyxis_source_url. If you trust that archive, set pyxis_source_sha256."
        )
    return content


def install(run: Run, content: bytes, validate: Callable[[str], None]) -> None:
    """Replace the file by a rename, so that running steps keep the one that they have mapped."""
    run.remember({"kind": "file", "name": PLUGIN})
    files.make_directory(os.path.dirname(PLUGIN))
    with files.locked(os.path.dirname(PLUGIN)):
        files.replace(PLUGIN, content, validate=validate)


def compiled(source: Source, archive: bytes, guard: str, built_for: str) -> bytes:
    with tempfile.TemporaryDirectory(prefix="gpufleet-") as scratch:
        folder = unpack(source, archive, f"{scratch}/source")
        files.replace(f"{folder}/gpufleet-guard.c", guard.encode())
        os.symlink(f"{daemons.prefix()}/include", f"{folder}/gpufleet-include")  # so that make's shell sees no path
        gcc = ["gcc", "-O2", "-fPIC", "-Igpufleet-include", f'-DBUILT_FOR="{built_for}"', "-c", "gpufleet-guard.c"]
        renames = " ".join(f"-Dslurm_spank_{name}=pyxis_own_{name}" for name in _GUARDED)
        flags = {"CC": "gcc", "CPPFLAGS": f"-Igpufleet-include {renames}", "LDFLAGS": "gpufleet-guard.o"}
        for argv in (gcc, ["make"]):
            if not (result := commands.run(argv, _SECONDS, flags, folder)).ok:
                raise GpufleetError(f"{source.url} does not compile here. Try another pyxis_version.\n{result.tail()}")
        content = files.read(f"{folder}/spank_pyxis.so") or b""
    if built_for.encode() not in content:
        raise GpufleetError(
            f"{source.url} gives no spank_pyxis.so with gpufleet's guard, so its Makefile may ignore LDFLAGS. Set "
            "pyxis_source_url to an unchanged release of Pyxis."
        )
    return content


def unpack(source: Source, archive: bytes, place: str) -> str:
    """Write the archive's plain files, and give the folder that has its Makefile."""
    room = _MAX_BYTES
    try:
        with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
            for count, member in enumerate(tar):
                path, room = os.path.normpath(os.path.join(place, member.name)), room - member.size
                if room < 0 or count > _MAX_FILES or os.path.commonpath([place, path]) != place:
                    raise tarfile.TarError("it is too large, or has a file outside its own folder")
                if member.isfile() and (content := tar.extractfile(member)):
                    os.makedirs(os.path.dirname(path), exist_ok=True)
                    with open(path, "wb") as file:
                        file.write(content.read())
    except (tarfile.TarError, EOFError, zlib.error) as error:
        cause = str(error).partition("\n")[0].rstrip(":")
        raise GpufleetError(f"{source.url} is no tar archive of Pyxis: {cause}. Check pyxis_source_url.") from error
    for folder in (place, *(f"{place}/{name}" for name in files.names_in(place))):
        if os.path.isfile(f"{folder}/Makefile"):
            return folder
    raise GpufleetError(f"{source.url} has no Makefile, so it is not Pyxis's source. Check pyxis_source_url.")
