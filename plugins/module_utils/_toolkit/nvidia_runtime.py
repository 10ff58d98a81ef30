"""Asks NVIDIA's runtime whether it takes its settings. Where it does not, it starts no container at all."""

from __future__ import annotations

import os
import tempfile

from .._base import commands, files
from .._base.errors import about
from .._editors import toml_text
from .._system import systemd
from . import toolkit_rules

PROGRAM = "nvidia-container-runtime"
_ENGINES = ("docker.service", "containerd.service", "crio.service")


def complaint(text: str | None = None) -> str | None:
    """Give the installed runtime's objection to config.toml, or to `text` in its place."""
    if not (found := commands.which(PROGRAM)):
        return None
    with about(toolkit_rules.CONFIG_PATH):
        text = files.read_text(toolkit_rules.CONFIG_PATH, strict=True) if text is None else text
        if fault := toolkit_rules.mode_fault(
            toml_text.parse(text)
        ):  # which it notices only when it creates a container
            return fault
    with tempfile.TemporaryDirectory(prefix="gpufleet-") as scratch:
        os.mkdir(f"{scratch}/{PROGRAM}")
        files.replace(f"{scratch}/{PROGRAM}/config.toml", text.encode(errors="surrogateescape"))
        reason = _ask(found, scratch, commands.search_path())
        if toolkit_rules.lacks_runc(reason):  # it ends by starting runc, which an engine may have on a PATH of its own
            paths = (systemd.environment(systemd.Unit(name)).get("PATH") for name in _ENGINES)
            if path := ":".join(filter(None, paths)):
                reason = _ask(found, scratch, path)
    return reason


def _ask(program: str, settings_home: str, path: str) -> str | None:
    result = commands.run([program, "--version"], env={"XDG_CONFIG_HOME": settings_home, "PATH": path})
    return None if result.ok else toolkit_rules.runtime_reason(result.stderr or result.stdout)
