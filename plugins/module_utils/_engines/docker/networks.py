"""Reads what the controller needs to find Docker's networks that would shadow the site's."""

from __future__ import annotations

from typing import Any

from ..._base import commands, files
from ..._system import engine_programs
from ..._system.platform import Platform


def look(platform: Platform, reads_daemon_json: bool) -> dict[str, Any]:
    routes = "" if platform.is_image else commands.output(["ip", "-json", "route", "show", "table", "all"], 60)
    return {
        "routes": routes,
        "daemon_json": files.read_text("/etc/docker/daemon.json") if reads_daemon_json else "",
        "has_docker": "docker" in engine_programs.installed(),
    }
