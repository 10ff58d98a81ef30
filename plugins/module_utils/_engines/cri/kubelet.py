"""Reads the kubelet's settings, from its unit's flags and its file."""

from __future__ import annotations

from ..._base import files
from ..._base.errors import about
from ..._editors import yaml_text
from ..._system import systemd
from ..._system.flag_text import flags, last_value

UNIT = systemd.Unit("kubelet.service")


def flag(name: str) -> str | None:
    return last_value(flags(systemd.command_line(UNIT), {}), name)


def setting(flag_name: str, key: str) -> str | None:
    """Read a setting from its flag, or else from the file."""
    path = flag("config") or "/var/lib/kubelet/config.yaml"
    with about(path):
        return flag(flag_name) or yaml_text.scalar(files.read_text(path), key)
