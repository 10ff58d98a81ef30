"""Asks a running Docker over its socket, since the docker command may be missing or aimed elsewhere."""

from __future__ import annotations

import json
import os
import time
from dataclasses import dataclass
from typing import Any

from ..._base import socket_http
from ..._base.errors import GpufleetError
from ..._base.files import peek
from ..._system import processes, sysfs

_CLIENT_PROGRAMS = ("docker", "docker-compose", "docker-buildx")


@dataclass(frozen=True)
class DockerApi:
    socket_path: str

    def info(self) -> dict[str, Any]:
        """Give what `docker info` prints."""
        return dict(self._get("/info"))

    def answers(self) -> bool:
        try:
            return bool(self.info())
        except GpufleetError:
            return False

    def bridge_subnets(self) -> list[str]:
        return [entry["Subnet"] for entry in self._get("/networks/bridge").get("IPAM", {}).get("Config") or []]

    def running_containers(self) -> list[dict[str, Any]]:
        """Give what `docker inspect` prints for each, less those that end meanwhile."""
        listed = self._get("/containers/json")
        if not isinstance(listed, list):
            raise GpufleetError(f"Docker gives no list of its containers on {self.socket_path}. See its journal.")
        inspected = (self._get(f"/containers/{summary['Id']}/json") for summary in listed)
        return [container for container in inspected if container]

    def has_clients(self) -> bool:
        rows = [line.split() for line in peek(sysfs.at("/proc/net/unix")).splitlines()]
        if not rows:
            raise GpufleetError(
                "/proc/net/unix cannot be read, so whether Docker has clients is not known. Check that /proc is "
                "mounted."
            )
        connected = {row[7] for row in rows if len(row) > 7 and row[5] == "03" and row[7].startswith("/")}
        return os.path.realpath(self.socket_path) in map(os.path.realpath, connected)

    def reloaded_since(self, moment: float) -> bool:
        events = socket_http.get("Docker", self.socket_path, f"/events?since={moment:.6f}&until={time.time():.6f}")
        return any(
            (event["Type"], event["Action"]) == ("daemon", "reload") for event in map(json.loads, events.splitlines())
        )

    def _get(self, path: str) -> Any:
        return json.loads(socket_http.get("Docker", self.socket_path, path) or "{}")


def client_processes() -> list[str]:
    """List the ids of running docker commands. Monitors, which reconnect by themselves, are not among them."""
    return [os.path.basename(folder) for folder, _unused in processes.called(*_CLIENT_PROGRAMS)]
