"""The kubelet's settings, from its unit's flags and its file."""

from __future__ import annotations

from ..._base import files
from ..._base.errors import about
from ..._editors import yaml_text
from ..._system import systemd
from ..._system.flag_text import flag_values, flags

UNIT = systemd.Unit("kubelet.service")


def flag(name: str) -> str | None:
    return [None, *flag_values(flags(systemd.command_line(UNIT), {}), name)][-1]


def setting(flag_name: str, key: str) -> str | None:
    """A flag outranks the file."""
    path = flag("config") or "/var/lib/kubelet/config.yaml"
    with about(path):
        return flag(flag_name) or yaml_text.scalar(files.read_text(path), key)
