"""The variables apptainer_*."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from .._base.settings import Settings, option


@dataclass(frozen=True)
class ApptainerSettings(Settings):
    """Install Apptainer or SingularityCE, and pull shared images.

    Keeps either one that is installed already, gives each user node-local scratch space, and pulls shared images.
    """

    ROLE = "apptainer"
    PREFIX = "apptainer_"

    flavour: str = option(
        "apptainer", "What to install where there is neither.", choices=("apptainer", "singularity-ce")
    )
    version: str = option("", "The release to install. Empty takes a repository's, or else the one that the docs name.")
    package_url: str = option("", "A package file to install in its place: http, https or file.")
    package_sha256: str = option(
        "", "The checksum of apptainer_package_url's file. It is required for an http address."
    )
    scratch: str = option(
        "/var/tmp/apptainer", "A node-local directory for temporary files and each user's cache. Empty sets none."
    )
    images: list[dict[str, Any]] = option(
        [], "Images to pull, once, to a shared file system. Each has source and path, and perhaps no_https."
    )
    ngc_api_key: str = option("", "The key for nvcr.io.", secret=True)
    logins: dict[str, Any] = option({}, "For other registries, by host: username and password.", secret=True)
