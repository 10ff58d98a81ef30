"""The variables nvidia_container_toolkit_*."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from .._base.settings import Settings, automatic, option


@dataclass(frozen=True)
class ToolkitSettings(Settings):
    """Install the NVIDIA Container Toolkit and keep its CDI spec current.

    Keeps the installed version unless another is asked for, and edits its config.toml in place.
    """

    ROLE = "nvidia_container_toolkit"
    PREFIX = "nvidia_container_toolkit_"

    version: str = option(
        "", "A version such as 1.20.2, or latest. Empty keeps an installed toolkit, and otherwise takes the newest."
    )
    hold: bool = option(True, "Whether to keep upgrades from moving a toolkit whose version is set, or locked.")
    no_cgroups: bool | None = automatic(
        "The value of no-cgroups in config.toml: true, false or auto. auto sets false, unless a rootless Docker "
        "is running, which may depend on the value that is there."
    )
    settings: dict[str, Any] = option({}, "Further settings for config.toml, as a nested mapping.")
    cdi: bool = option(True, "Whether to keep a CDI spec.")
    add_repos: bool = option(True, "Whether to manage the repository. False where the site sets up its own sources.")
    repo_url: str = option("", "A mirror of https://nvidia.github.io/libnvidia-container.")
    key_url: str = option(
        "",
        "The signing key's address, if it is not where NVIDIA's layout has it. A file:// address names a file on "
        "the node.",
    )
    key_fingerprint: str = option("", "The signing key's fingerprint, for a mirror that signs with its own key.")
