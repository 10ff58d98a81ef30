"""The three ways Docker is installed, and where each keeps its file, unit and socket."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from functools import cached_property

from ..._base import as_user, commands, files, versions
from ..._base.data import Table
from ..._base.run import Run
from ..._system import engine_programs, flag_text, systemd
from ..._system.flag_text import Flag, flag_values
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
        return files.resolve(
            [config.get("data-root") or self.stock_data_root, *flag_values(self.flags, "data-root")][-1]
        )

    def socket(self, config: Table) -> str | None:
        for host in flag_values(self.flags, "host") or config.get("hosts") or ["unix://"]:
            if host.startswith("unix://"):
                return host.removeprefix("unix://") or self.stock_socket
            if host.startswith("fd://"):
                return systemd.Unit("docker.socket").state().listen.partition(" ")[0] or self.stock_socket
        return None

    def is_own(self, reported_data_root: str) -> bool:
        """The snap and the package claim the same socket, and the later to start has it."""
        return not reported_data_root.startswith(_SNAP_DATA)

    @cached_property
    def _unit_flags(self) -> list[Flag]:
        return flag_text.flags(systemd.command_line(self.unit, self.root), fault_rules.SHORT_FLAGS)

    @property
    def _unit_path(self) -> str:
        return files.under(self.root, [self.stock_path, *flag_values(self._unit_flags, "config-file")][-1])


class SnapDocker(Docker):
    """It is confined, and brings a toolkit of its own."""

    unit = systemd.Unit("snap.docker.dockerd.service")
    runtime_program = "/snap/docker/current/usr/bin/nvidia-container-runtime"
    uses_host_toolkit = False
    stock_path = f"{_SNAP_DATA}/current/config/daemon.json"
    stock_data_root = f"{_SNAP_DATA}/common/var-lib-docker"
    program = None

    @cached_property
    def version(self) -> str | None:
        stated = re.search(
            r"^version:.*", files.peek(files.under(self.root, "/snap/docker/current/meta/snap.yaml")), re.M
        )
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
    """With no `path` or `user` it is the packaged Docker, or the snap where that is the only one."""
    if user:
        as_user.call(run, user, root, lambda own: work(own, RootlessDocker(path)))
    elif (
        path.startswith(files.under(root, f"{_SNAP_DATA}/"))
        if path
        else has_snap(root) and not systemd.command_line(Docker.unit, root)
    ):
        work(run, SnapDocker(path, root))
    else:
        work(run, Docker(path, root))
