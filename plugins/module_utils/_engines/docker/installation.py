"""Finds Docker's file, unit and socket, for each of the three ways in which it is installed."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from functools import cached_property

from ..._base import as_user, commands, files, versions
from ..._base.data import Table
from ..._base.run import Run
from ..._system import engine_programs, flag_text, systemd
from ..._system.flag_text import Flag, flag_values, last_value
from . import fault_rules

_SNAP_DATA = "/var/snap/docker"


class Docker:
    """Docker from packages, run by root."""

    unit = systemd.Unit("docker.service")
    runtime_program = "nvidia-container-runtime"
    uses_host_toolkit = True
    stock_path = "/etc/docker/daemon.json"
    stock_socket = "/run/docker.sock"
    stock_data_root = "/var/lib/docker"

    def __init__(self, path: str | None = None, root: str = "/", coming_version: str | None = None) -> None:
        self.root = root
        self._given_path = path
        self._coming_version = coming_version  # of a Docker that is about to be installed

    @cached_property
    def path(self) -> str:
        return self._given_path or self._unit_path

    @cached_property
    def flags(self) -> list[Flag]:
        return self._unit_flags if self.is_the_units_file else []

    @cached_property
    def is_the_units_file(self) -> bool:
        return files.resolve(self.path, self.root) == files.resolve(self._unit_path, self.root)

    @cached_property
    def program(self) -> str | None:
        return commands.which("dockerd") if self.root == "/" else None

    @cached_property
    def version(self) -> str | None:
        return engine_programs.version_of(self.program) if self.program else self._coming_version

    def data_root(self, config: Table) -> str:
        return files.resolve(last_value(self.flags, "data-root") or config.get("data-root") or self.stock_data_root)

    def socket(self, config: Table) -> str | None:
        for host in flag_values(self.flags, "host") or config.get("hosts") or ["unix://"]:
            if host.startswith("unix://"):
                return host.removeprefix("unix://") or self.stock_socket
            if host.startswith("fd://"):
                return systemd.Unit("docker.socket").state().listen.partition(" ")[0] or self.stock_socket
        return None

    def is_own(self, reported_data_root: str) -> bool:
        """Say whether the daemon that answers is this one. The snap and the package claim the same socket."""
        return not reported_data_root.startswith(_SNAP_DATA)

    @cached_property
    def _unit_flags(self) -> list[Flag]:
        return flag_text.flags(systemd.command_line(self.unit, self.root), fault_rules.SHORT_FLAGS)

    @property
    def _unit_path(self) -> str:
        return files.under(self.root, last_value(self._unit_flags, "config-file") or self.stock_path)


class SnapDocker(Docker):
    """Docker from the snap, which is confined and brings a toolkit of its own."""

    unit = systemd.Unit("snap.docker.dockerd.service")
    runtime_program = "/snap/docker/current/usr/bin/nvidia-container-runtime"
    uses_host_toolkit = False
    stock_path = f"{_SNAP_DATA}/current/config/daemon.json"
    stock_data_root = f"{_SNAP_DATA}/common/var-lib-docker"
    program = None

    @cached_property
    def version(self) -> str | None:
        manifest = files.peek(files.under(self.root, "/snap/docker/current/meta/snap.yaml"))
        stated = re.search(r"^version:.*", manifest, re.M)
        return versions.find(stated[0]) if stated else None

    def is_own(self, reported_data_root: str) -> bool:
        return not super().is_own(reported_data_root) or not Docker.unit.state().active

    @cached_property
    def _unit_flags(self) -> list[Flag]:
        return [Flag(name, "", f"--{name}", "the snap's wrapper") for name in ("exec-root", "pidfile")]


class RootlessDocker(Docker):
    """The daemon of the user whom this process runs as."""

    unit = systemd.Unit("docker.service", user=True)

    def __init__(self, path: str | None = None) -> None:
        super().__init__(path)
        environment = {**self.unit.manager_environment(), **systemd.environment(self.unit)}
        home = os.path.expanduser("~")
        self.stock_path = f"{environment.get('XDG_CONFIG_HOME') or f'{home}/.config'}/docker/daemon.json"
        self.stock_data_root = f"{environment.get('XDG_DATA_HOME') or f'{home}/.local/share'}/docker"
        self.stock_socket = f"{os.environ['XDG_RUNTIME_DIR']}/docker.sock"


def has_snap(root: str = "/") -> bool:
    return os.path.isdir(files.resolve(files.under(root, f"{_SNAP_DATA}/current/config"), root))


def work_on(run: Run, path: str | None, root: str, user: str | None, work: Callable[[Run, Docker], object]) -> None:
    """Call `work` with the Docker that is meant: by default the packaged one, or the snap where it is the only one."""
    if user:
        as_user.call(run, user, root, lambda own: work(own, RootlessDocker(path)))
        return
    if path:
        is_snap = path.startswith(files.under(root, f"{_SNAP_DATA}/"))
    else:
        is_snap = has_snap(root) and not systemd.command_line(Docker.unit, root)
    work(run, SnapDocker(path, root) if is_snap else Docker(path, root))
