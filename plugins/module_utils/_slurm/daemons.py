"""This host's Slurm: its programs, its daemons, and where they keep their files."""

from __future__ import annotations

import glob
import os
import re
import socket
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from .._base import commands, versions
from .._base.errors import GpufleetError
from .._system import processes, systemd
from . import flags_text

CONTROLLER, NODE, MUNGE = (systemd.Unit(f"{name}.service") for name in ("slurmctld", "slurmd", "munge"))
SENT_PATH = "/run/slurm/conf/slurm.conf"  # where slurmd keeps what a configless controller has sent
_DAEMONS = {CONTROLLER: "slurmctld", NODE: "slurmd", MUNGE: "munged"}
_ONLY_PRINTING = {"-G", "-C", "-V", "--version"}
_PLUGIN_FOLDERS = ("/usr/lib/*/slurm-wlm", "/usr/lib/*/slurm", "/usr/lib64/slurm", "/usr/local/lib*/slurm")
_PACKAGED_PATH, _PACKAGED_KEY = "/etc/slurm/slurm.conf", "/etc/munge/munge.key"


def host_name() -> str:
    return socket.gethostname().partition(".")[0]


def daemons(unit: systemd.Unit) -> list[processes.Process]:
    """List a daemon's processes, whoever started them. There are two while one hands over to its successor."""
    name = _DAEMONS[unit]
    return [one for one in processes.named(name) if not _ONLY_PRINTING & flags_text.parse(name, one.argv).keys()]


def is_running(unit: systemd.Unit) -> bool:
    return bool(daemons(unit))


def is_any_running() -> bool:
    return is_running(NODE) or is_running(CONTROLLER)


def runs_as_node() -> bool:
    return is_running(NODE) and not is_unconfigured()


def is_waiting(unit: systemd.Unit) -> bool:
    """Say whether it is meant to run and does not. One that was stopped on purpose is not meant to."""
    if is_running(unit):
        return False
    state = unit.state()
    return state.enablement == "enabled" and (state.activity in ("failed", "activating") or not state.has_started)


def is_unconfigured() -> bool:
    """Say whether slurmd was started with no files, and is still looking for a controller."""
    if os.path.exists(nodes_config()) or has_jobs():
        return False
    # A unit of the type simple is active from the start.
    return NODE.state().activity == "activating" or not any(map(processes.listens, daemons(NODE)))


def flags(unit: systemd.Unit) -> dict[str, str]:
    """Give the flags that the daemon runs with, or else those that its unit will start it with."""
    running = daemons(unit)
    argv = running[0].argv if running else [argument.word for argument in systemd.command_line(unit)]
    return flags_text.parse(_DAEMONS[unit], argv)


def program(name: str) -> str | None:
    """Find a program of the daemons' own build, which is often on no PATH, or behind the distribution's."""
    own = (f"{prefix}/{folder}/{name}" for prefix in _own_prefixes() for folder in ("bin", "sbin"))
    return next(filter(os.path.isfile, own), None) or commands.which(name)


def forget_programs() -> None:
    """Forget where the programs are, after an installation."""
    _own_prefixes.cache_clear()
    _built_in_config.cache_clear()


@cache
def _own_prefixes() -> list[str]:
    prefixes = []
    for unit in (CONTROLLER, NODE):
        paths = [one.executable for one in daemons(unit)] or [one.word for one in systemd.command_line(unit)]
        if not paths or os.path.basename(paths[0]) != _DAEMONS[unit] or not os.path.isabs(paths[0]):
            continue
        if os.path.realpath(paths[0]) != os.path.realpath(commands.which(_DAEMONS[unit]) or "/"):
            prefixes.append(os.path.dirname(os.path.dirname(paths[0])))
    return prefixes


def version() -> str | None:
    found = _any_program()
    return versions.find(commands.run([found, "-V"]).stdout) if found else None


def _any_program() -> str | None:
    own = [_DAEMONS[unit] for unit in (CONTROLLER, NODE) if _own_prefixes() and is_running(unit)]
    return next(filter(None, map(program, (*own, "slurmctld", "slurmd", "sinfo"))), None)


def prefix() -> str:
    """Give the folder that Slurm is installed under, such as /usr."""
    return os.path.dirname(os.path.dirname(os.path.realpath(_any_program() or "/usr/bin/sinfo")))


def has_nvml(plugin_folders: str = "") -> bool:
    folders = [f"{prefix()}/lib*/slurm", *filter(None, plugin_folders.split(":"))]
    if not _own_prefixes():
        folders += _PLUGIN_FOLDERS
    return any(glob.glob(f"{folder}/gpu_nvml.so") for folder in folders)


def config_path(unit: systemd.Unit) -> str:
    """Find the slurm.conf that the daemon reads, or the other daemon's on a host that has only that."""
    is_here = is_running(unit) or bool(systemd.command_line(unit))
    other = NODE if unit is CONTROLLER else CONTROLLER
    named = _named_config(unit if is_here else other)
    if named and not os.path.isabs(named):
        raise GpufleetError(f"Slurm was started with the file {named}. Give its whole path in slurm_gpu_config_path.")
    return named or _built_in_config()


def _named_config(unit: systemd.Unit) -> str | None:
    running = daemons(unit)
    environment: Mapping[str, str] | None = running[0].environment if running else None
    if environment is None:
        environment = systemd.environment(unit)
    is_sent = "SLURMD_RECONF_CONF_CACHE" in environment  # slurmd has then set SLURM_CONF itself
    return flags(unit).get("-f") or (None if is_sent else environment.get("SLURM_CONF"))


@cache
def _built_in_config() -> str:
    """Read the default path from the program or its library. None prints it unless the file exists."""
    if not (found := _any_program()):
        return _PACKAGED_PATH
    libraries = re.findall(r"libslurm\S* => (/\S+)", commands.run(["ldd", found]).stdout)
    for binary in (*libraries, found):
        content = Path(binary).read_bytes()
        for name in re.finditer(rb"/slurm\.conf\0", content):
            path = content[content.rfind(b"\0", 0, name.start()) + 1 : name.end() - 1]
            if re.fullmatch(rb"/[^%\s]+", path) and os.fsdecode(path) != SENT_PATH:
                return os.path.normpath(os.fsdecode(path))
    return _PACKAGED_PATH


def nodes_config() -> str:
    local = config_path(NODE)
    return SENT_PATH if has_config_server() or not os.path.exists(local) else local


def has_config_server() -> bool:
    return "--conf-server" in flags(NODE)


def munge_key_path() -> str:
    if named := flags(MUNGE).get("--key-file"):
        return named
    running = daemons(MUNGE)
    usage = commands.run([running[0].executable if running else "munged", "--help"]).stdout
    return match[1] if (match := re.search(r"--key-file.*?\[(/\S+)\]", usage, re.S)) else _PACKAGED_KEY


def has_jobs() -> bool:
    return bool(local_jobs())


def local_jobs() -> list[str]:
    """List the jobs with a step here, whatever the controller knows. One slurmstepd only keeps a cgroup alive."""
    titles = (" ".join(processes.arguments(folder)) for folder, _unused in processes.called("slurmstepd"))
    return sorted({found[1] for title in titles if (found := re.match(r"slurmstepd: \[([^.\]]*)", title))})
