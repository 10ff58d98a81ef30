"""Writes the texts of the local registry's files, and names its images."""

from __future__ import annotations

import ipaddress
import json
import re
from collections.abc import Sequence
from typing import NamedTuple

from .._base.errors import GpufleetError

DIRECTORY, USER = "/etc/gpufleet/registry", "gpufleet-registry"
CERTIFICATE, KEY = f"{DIRECTORY}/server.crt", f"{DIRECTORY}/server.key"
PUSH_DIRECTORY = f"{DIRECTORY}/push"  # laid out as skopeo's --cert-dir
PUSH_CERTIFICATE, PUSH_KEY = f"{PUSH_DIRECTORY}/client.cert", f"{PUSH_DIRECTORY}/client.key"
TRUSTED_PUSHER = f"{DIRECTORY}/pusher.crt"  # the server's copy of PUSH_CERTIFICATE
_HOST = r"[a-z0-9](?:[a-z0-9.-]*[a-z0-9])?"
_IMAGE = re.compile(
    rf"(?:(?P<host>localhost(?::\d+)?|(?=[^/]*[.:]){_HOST}(?::\d+)?)/)?(?P<path>[a-z0-9][a-z0-9._/-]*)"
    r"(?::(?P<tag>\w[\w.-]{0,127}))?(?:@(?P<digest>sha256:[0-9a-f]{64}))?",
    re.ASCII,
)


class Registry(NamedTuple):
    """What a node needs to trust a registry."""

    address: str
    certificate: str


class Image(NamedTuple):
    registry: str
    path: str
    tag: str
    digest: str

    @property
    def local(self) -> str:
        """Its name after the local registry's address."""
        return f"{self.path}:{self.tag}" if self.tag else f"{self.path}@{self.digest}"

    def source(self, digest: str = "") -> str:
        pinned = digest or self.digest
        version = f"@{pinned}" if pinned else f":{self.tag}"
        return f"{self.registry}/{self.path}{version}"


def images(names: Sequence[str]) -> list[Image]:
    found: dict[str, Image] = {}
    for name in names:
        if not (match := _IMAGE.fullmatch(name.removeprefix("docker://"))):
            raise GpufleetError(f"image_registry_images has {name!r}. Write it like nvcr.io/nvidia/pytorch:25.10-py3.")
        digest = match["digest"] or ""
        tag = match["tag"] or ("" if digest else "latest")
        image = Image(match["host"] or "docker.io", match["path"], tag, digest)
        if found.setdefault(image.local, image) != image:
            raise GpufleetError(f"Two of image_registry_images would both be {image.local} here. Keep one.")
    return list(found.values())


def check_address(address: str) -> None:
    if not re.fullmatch(rf"{_HOST}:[1-9]\d{{0,4}}", address, re.ASCII):
        raise GpufleetError(
            f"The registry's address is {address!r}. Give a lower-case name and a port, as in head:5000."
        )


def alternative_names(names: Sequence[str]) -> list[str]:
    def typed(name: str) -> str:
        try:
            return f"IP:{ipaddress.IPv4Address(name)}"
        except ValueError:
            check_address(f"{name}:1")
            return f"DNS:{name}"

    return sorted(set(map(typed, names)))


def server_config(storage: str, port: int, *, may_push: bool) -> str:
    # A registry's own login covers reading too. So one server only reads, and a second asks for a certificate.
    tls: dict[str, object] = {"certificate": CERTIFICATE, "key": KEY}
    maintenance: dict[str, dict[str, object]] = {
        "readonly": {"enabled": not may_push},
        "uploadpurging": {"enabled": may_push},
    }
    if may_push:
        tls["clientcas"] = [TRUSTED_PUSHER]
        maintenance["uploadpurging"] |= {"age": "168h", "interval": "24h", "dryrun": False}
    config = {
        "version": "0.1",
        "log": {"level": "warn"},
        "storage": {"filesystem": {"rootdirectory": storage}, "maintenance": maintenance},
        "http": {"addr": f"127.0.0.1:{port}" if may_push else f":{port}", "tls": tls},
    }
    return json.dumps(config, indent=1) + "\n"


def unit(program: str, config: str) -> str:
    return f"""\
# Written by gpufleet.
[Unit]
Description=The cluster's image registry
After=network.target remote-fs.target

[Service]
User={USER}
ExecStart={program} serve {config}
Restart=on-failure
NoNewPrivileges=yes

[Install]
WantedBy=multi-user.target
"""


def engine_trust_paths(address: str) -> list[str]:
    """Name the certificate's files for Docker, and for Podman and CRI-O."""
    return [f"/etc/{engine}/certs.d/{address}/gpufleet.crt" for engine in ("docker", "containers")]


def system_trust_path(address: str) -> str:
    """Name the certificate's file for Apptainer and containerd, in the folder whose every file Go trusts."""
    return f"/etc/ssl/certs/gpufleet-registry-{address.replace(':', '-')}.pem"
