"""Has DKMS sign modules so that a machine with Secure Boot loads them."""

from __future__ import annotations

import base64
import os
import re
import shlex

from .._base import files
from .._base.config_file import edit_text
from .._base.errors import GpufleetError
from .._base.run import Run
from .._system import hardware
from .._system.platform import Platform

SETTINGS = "/etc/dkms/framework.conf.d/gpufleet.conf"
_DKMS_KEY = ("/var/lib/dkms/mok.key", "/var/lib/dkms/mok.pub")
_UBUNTU_KEY = ("/var/lib/shim-signed/mok/MOK.priv", "/var/lib/shim-signed/mok/MOK.der")


def check(platform: Platform, source: str, key: str, certificate: str, *, enforced: bool, other_way: str = "") -> None:
    """Stop before any change where DKMS has no key that the machine trusts."""
    ubuntu = platform.system.family == "ubuntu"
    stock = _UBUNTU_KEY if ubuntu else _DKMS_KEY
    if not key:
        if enforced and not (os.path.exists(stock[0]) and _is_trusted(platform, stock[1])):
            other_way = other_way or ("; or set nvidia_driver_source to distribution" if ubuntu else "")
            raise GpufleetError(
                "Secure Boot is on, and DKMS has no enrolled key to sign the module with, so nothing was changed. "
                "Enrol a key with mokutil --import, confirm it at the boot console, and set nvidia_driver_signing_key "
                f"and nvidia_driver_signing_certificate{other_way}."
            )
        return
    for path in (key, certificate):
        if not files.read(path):
            raise GpufleetError(f"{path}: no such file on this host. Put the signing key and its certificate there.")
    # NVIDIA's packages bring a newer DKMS of their own.
    if ubuntu and platform.system.release == "22.04" and source == "distribution" and (key, certificate) != stock:
        raise GpufleetError(
            f"The DKMS of Ubuntu 22.04 signs only with {' and '.join(stock)}. Put your key and its certificate at "
            "those paths, and name them in nvidia_driver_signing_key and nvidia_driver_signing_certificate."
        )
    if enforced and not _is_trusted(platform, certificate):
        raise GpufleetError(
            f"Secure Boot is on, and {certificate} is not enrolled, so nothing was changed. "
            "Enrol it with mokutil --import, and confirm it at the boot console."
        )


def use_key(run: Run, key: str, certificate: str) -> None:
    # DKMS reads its settings with the shell.
    text = f"# Written by gpufleet.\nmok_signing_key={shlex.quote(key)}\nmok_certificate={shlex.quote(certificate)}\n"
    edit_text(run, SETTINGS, lambda _: text)


def _is_trusted(platform: Platform, path: str) -> bool:
    """Say whether the certificate is enrolled. In an image any counts, since only its nodes can tell."""
    content = files.read(path) or b""
    pem = re.search(rb"-----BEGIN CERTIFICATE-----(.*?)-----END", content, re.S)
    return bool(content) and (platform.is_image or hardware.is_enrolled(base64.b64decode(pem[1]) if pem else content))
