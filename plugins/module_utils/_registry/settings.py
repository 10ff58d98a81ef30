"""The variables image_registry_*."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from .._base.settings import Settings, option


@dataclass(frozen=True)
class RegistrySettings(Settings):
    """Serve mirrored images with TLS, and make the nodes trust the registry.

    Serves mirrored images with TLS from one host, and makes the others trust it.
    """

    ROLE = "image_registry"
    PREFIX = "image_registry_"

    host: str = option(
        "", "The inventory's name for the host that serves. Empty means the first of the group image_registries."
    )
    name: str = option("", "The name under which nodes reach the registry. Empty means that host's full name.")
    other_names: list[str] = option([], "More names and IPv4 addresses for the registry's certificate.")
    port: int = option(5000, "Where anyone may pull, and nobody may push.")
    push_port: int = option(5001, "Where, on that host alone, the holder of its client certificate may push.")
    storage: str = option("/var/lib/gpufleet-registry", "Where the registry keeps its images.")
    package: str = option(
        "", "The package with the registry. Empty means docker-registry, or with dnf docker-distribution."
    )
    images: list[str] = option([], "The images to mirror, such as nvcr.io/nvidia/pytorch:25.10-py3. A digest pins one.")
    ngc_api_key: str = option("", "The key for nvcr.io.", secret=True)
    logins: dict[str, Any] = option({}, "For other registries, by host, a username and a password.", secret=True)
    address: str = option(
        "", "With image_registry_certificate, a registry to trust without asking its host, as for an image."
    )
    certificate: str = option("", "The text of the certificate of the registry at image_registry_address, in PEM.")
