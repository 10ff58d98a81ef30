"""Builds the SPANK plugin. Slurm loads one only if it was compiled for its own release."""

from __future__ import annotations

import hashlib
import os
import re
import tempfile

from ..._base import commands, files, versions
from ..._base.config_file import write_binary
from ..._base.errors import GpufleetError
from ..._base.run import Run
from .. import daemons
from ..default_rules import SPANK_PLUGIN


def is_current(source: str, version: str | None) -> bool:
    return _stamp(source, version).encode() in (files.read(SPANK_PLUGIN) or b"")


def compiler_needs(*, uses_apt: bool) -> list[str]:
    if commands.which("gcc") and os.path.exists("/usr/include/stdlib.h"):
        return []
    return ["gcc", "libc6-dev" if uses_apt else "glibc-devel"]


def has_headers(version: str | None) -> bool:
    """Say whether the headers of this very release are under its own prefix."""
    found = re.search(r"define SLURM_VERSION_NUMBER +(0x\w+)", files.peek(f"{_headers()}/slurm/slurm_version.h"))
    number = int(found[1], 16) if found else 0
    is_own = (number >> 16, number >> 8 & 255) == versions.parse(version)[:2]
    return is_own and os.path.exists(f"{_headers()}/slurm/spank.h")


def build(run: Run, source: str, version: str | None) -> None:
    content = b""
    if not run.check_mode:
        if not has_headers(version):
            raise GpufleetError(
                f"{_headers()}/slurm lacks the headers of Slurm {version}, so the SPANK plugin was not built. Name the "
                "headers' package under headers in slurm_gpu_packages."
            )
        with tempfile.TemporaryDirectory(prefix="gpufleet-") as scratch:
            files.replace(f"{scratch}/plugin.c", source.encode())
            flags = ["-shared", "-fPIC", f"-I{_headers()}", f'-DBUILT_FOR="{_stamp(source, version)}"']
            commands.output(["gcc", *flags, "-o", f"{scratch}/plugin.so", f"{scratch}/plugin.c"], timeout=120)
            content = files.read(f"{scratch}/plugin.so") or b""
    write_binary(run, SPANK_PLUGIN, content, f"build {SPANK_PLUGIN}")


def _headers() -> str:
    return f"{daemons.prefix()}/include"


def _stamp(source: str, version: str | None) -> str:
    return f"gpufleet {hashlib.sha256(source.encode()).hexdigest()[:16]} for Slurm {version};"
