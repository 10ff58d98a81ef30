"""Finds Pyxis among the plugins that this host's Slurm loads, and asks Slurm whether a build loads."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from .._base import commands, files
from .._base.errors import GpufleetError
from .._slurm.api import Document, copies, daemons, trial
from . import stack_text
from .stack_text import Line

MISSING, STALE, BROKEN = "missing", "stale", "broken"
_MAX_DEPTH = 10
_PLUGIN_FOLDERS = ("/lib*/slurm", "/lib/*/slurm", "/lib/*/slurm-wlm")
_COPIED = ("PluginDir", "AuthType", "CredType")


class Stack(NamedTuple):
    config: str  # slurm.conf, which a host without files of its own may lack
    path: str
    settings: dict[str, str]  # those of slurm.conf without which a command might not start
    lines: list[Line]  # Pyxis's, in Slurm's order

    @property
    def is_known(self) -> bool:
        return os.path.exists(self.config)

    @property
    def is_sent(self) -> bool:
        return os.path.dirname(self.path) == os.path.dirname(daemons.SENT_PATH)

    @property
    def ours(self) -> list[Line]:
        return [line for line in self.lines if line.is_ours]

    @property
    def sites(self) -> list[Line]:
        return [line for line in self.lines if not (line.is_ours or line.is_set_aside)]

    @property
    def set_aside(self) -> list[Line]:
        return [line for line in self.lines if line.is_set_aside]


class Fault(NamedTuple):
    kind: str
    said: list[str]


def find(config: str = "") -> Stack:
    if daemons.is_running(daemons.CONTROLLER):
        config = config or daemons.config_path(daemons.CONTROLLER)
    elif not os.path.exists(config) or daemons.has_config_server():
        config = daemons.nodes_config()
    main = Document(config, copies.read)
    path = copies.path_of(main.get("PlugStackConfig") or "plugstack.conf", config)
    settings = {key: main.get(key) for key in _COPIED if main.get(key)}
    lines = [line for line in _plugins(path, 0) if _is_pyxis(line, settings.get("PluginDir", ""))]
    return Stack(config, path, settings, lines)


def _plugins(path: str, depth: int) -> Iterator[Line]:
    if depth > _MAX_DEPTH:
        raise GpufleetError(
            f"{path} is included more than {_MAX_DEPTH} deep, so it may include itself. Check its include lines."
        )
    content = files.read(path) if os.path.isfile(path) else None
    for line in stack_text.parse((content or b"").decode(errors="surrogateescape"), path):
        if line.kind != "include":
            yield line
            continue
        for other in sorted(glob.glob(os.path.join(os.path.dirname(path), line.target))):
            yield from _plugins(other, depth + 1)


def _is_pyxis(line: Line, plugin_folders: str) -> bool:
    """Go by what the plugin offers, and by its name only where there is no file to ask."""
    if line.is_ours or line.is_set_aside:
        return True
    paths = [line.target]
    if not os.path.isabs(line.target):
        patterns = plugin_folders.split(":") if plugin_folders else [daemons.prefix() + one for one in _PLUGIN_FOLDERS]
        paths = [os.path.join(folder, line.target) for pattern in patterns for folder in glob.glob(pattern)]
    for path in filter(os.path.isfile, paths):
        with suppress(GpufleetError):
            return b"[pyxis]" in (files.read(path) or b"")
    return "pyxis" in os.path.basename(line.target)


def fault_of(stack: Stack, target: str, arguments: Sequence[str]) -> Fault | None:
    """Have sbatch load the plugin alone. Unlike srun it reads the arguments, and with --help it asks no daemon."""
    with trial.scratch({"plugstack.conf": " ".join(("required", target, *arguments)) + "\n"}) as config:
        settings = {"ClusterName": "trial", "SlurmctldHost": "localhost", **stack.settings}
        settings["PlugStackConfig"] = copies.path_of("plugstack.conf", config)
        files.replace(config, "".join(f"{key}={value}\n" for key, value in settings.items()).encode())
        result = commands.run([daemons.program("sbatch") or "sbatch", "--help"], env={"SLURM_CONF": config})
    if result.ok:
        return None
    if "spank: " not in result.stderr:
        raise GpufleetError(
            f"`sbatch --help` fails, so whether {target} loads is not known. Make that command work, and run "
            f"again:\n{result.tail(5)}"
        )
    said = [re.sub(r"^(sbatch: )?(error: )?", "", line) for line in result.stderr.splitlines()]
    said = [line for line in said if not re.search("Aborting|plugin stack|required plugin", line)][:3]
    if "\r" in "".join((target, *arguments)):
        return Fault(BROKEN, ["its line ends in a carriage return, which Slurm reads as part of the last word"])
    if "Incompatible" in result.stderr:
        return Fault(STALE, said)
    is_missing = "file not found" in result.stderr or f"{target}: cannot open shared object file" in result.stderr
    return Fault(MISSING if is_missing else BROKEN, said)


def runtime_path(arguments: Sequence[str]) -> str:
    stated = [word.partition("=")[2] for word in arguments if word.startswith("runtime_path=")]
    return stated[-1] if stated else "/run/pyxis"


def runs_jobs() -> bool:
    return daemons.is_running(daemons.NODE) or daemons.NODE.state().enablement == "enabled"
