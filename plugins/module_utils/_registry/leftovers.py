"""The trust in an address that the registry no longer has."""

from __future__ import annotations

import base64
import os
import re
import socket
from contextlib import suppress

from .._base import leftovers
from .._base.run import Run
from . import registry_rules

_IN_A_FOLDER = re.compile(r"/.*/([^/]+:\d+)/gpufleet\.crt")
_P256_KEY = re.compile(rb"\x03\x42\x00\x04.{64}", re.S)  # as in each certificate that the role makes


def of_trust(run: Run, address: str, certificate: str) -> None:
    """Deal with the files for this registry's earlier addresses. One with another key may be a second registry."""
    entries = leftovers.noted(run, "file")
    trusted = {entry["name"]: found[1] for entry in entries if (found := _IN_A_FOLDER.fullmatch(entry["name"]))}
    trusted |= {registry_rules.system_trust_path(one): one for one in trusted.values()}
    key = _key(certificate)
    for entry in entries:
        earlier = trusted.get(entry["name"], address)
        if not key or _key(entry.get("written", "")) != key or _is_served(earlier, address, certificate):
            continue
        if leftovers.of_file(run, entry) and not run.check_mode and _IN_A_FOLDER.fullmatch(entry["name"]):
            with suppress(OSError):  # it stays if the site has a file there too
                os.rmdir(os.path.dirname(entry["name"]))


def _der(certificate: str) -> bytes:
    found = re.search(r"-----BEGIN CERTIFICATE-----(.*?)-----END", certificate, re.S)
    try:
        return base64.b64decode(found[1]) if found else b""
    except ValueError:
        return b""


def _key(certificate: str) -> bytes:
    found = _P256_KEY.search(_der(certificate))
    return found[0] if found else b""


def _is_served(earlier: str, address: str, certificate: str) -> bool:
    """Say whether an address still leads to the registry, as one of image_registry_other_names does."""
    name, _separator, port = earlier.rpartition(":")
    if port != address.rpartition(":")[2]:
        return False
    if previewed := re.match(r"a new certificate for (.*)", certificate):
        return earlier == address or name in previewed[1].split()
    try:
        alternative = b"\x87\x04" + socket.inet_pton(socket.AF_INET, name)
    except OSError:
        alternative = bytes([0x82, len(name) % 256]) + name.encode()
    return earlier == address or alternative in _der(certificate)
