"""Decisions about the NVIDIA Container Toolkit."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from .._base import versions
from .._base.data import lookup
from .._base.errors import GpufleetError

PACKAGES = (
    "nvidia-container-toolkit",
    "nvidia-container-toolkit-base",
    "libnvidia-container-tools",
    "libnvidia-container1",
)
CONFIG_PATH = "/etc/nvidia-container-runtime/config.toml"
MINIMUM_SAFE = "1.19.1"
_FIRST_WITH_HOSTS_LDCONFIG = (1, 17, 3)
_MODES = ("auto", "legacy", "cdi", "jit-cdi", "csv")


def kept_version(installed: Mapping[str, str], asked: str) -> str | None:
    """The installed version that satisfies `asked`, if there is one."""
    present = [installed[name] for name in PACKAGES if name in installed]
    newest = max(present, key=versions.parse, default=None)
    return newest if newest and (not asked or _matches(newest, asked)) else None


def choose_version(offered: Mapping[str, Sequence[str]], asked: str) -> str:
    """The newest version that all four packages share, and that satisfies `asked`."""
    shared = [version for version in offered[PACKAGES[0]] if all(version in offered[name] for name in PACKAGES)]
    for version in shared:
        if _matches(version, asked) if asked not in ("", "latest") else "~" not in version:
            return version
    raise GpufleetError(
        f"No repository offers the toolkit's four packages at {asked or 'one version'}. "
        f"On offer: {', '.join(shared[:8]) or 'nothing'}. Check nvidia_container_toolkit_version and the repository."
    )


def mode_fault(config: Mapping[str, Any]) -> str | None:
    mode = lookup(config, ("nvidia-container-runtime", "mode"), "auto")
    return None if mode in _MODES else f"mode is {mode!r}, and must be one of {', '.join(_MODES)}"


def runtime_reason(output: str) -> str:
    """The gist of what the runtime has logged."""
    messages = re.findall(r'msg="((?:[^"\\]|\\.)*)"', output)
    return " ".join((messages[-1] if messages else output).replace("\\n", ": ").replace('\\"', '"').split())


def lacks_runc(reason: str | None) -> bool:
    """The runtime has then taken its settings, and finds none of the `runtimes` that they name."""
    return "no runtime binary found" in (reason or "")


def check_upgrade(config: Mapping[str, Any], old: str, new: str) -> None:
    """The new runtime cannot be asked before it is there, and from then on no container would start."""
    ldconfig = str(lookup(config, ("nvidia-container-cli", "ldconfig"), "@"))
    is_allowed = ldconfig.startswith("@") or lookup(config, ("features", "allow-ldconfig-from-container"))
    if versions.parse(old) < _FIRST_WITH_HOSTS_LDCONFIG <= versions.parse(new) and not is_allowed:
        raise GpufleetError(
            f"{CONFIG_PATH}: toolkit {new} rejects ldconfig = {ldconfig!r}, and would start no container, so {old} "
            "was kept. Put an @ before that path, and run again."
        )


def _matches(version: str, asked: str) -> bool:
    return asked in (version, version.rpartition("-")[0])
