"""Copies images into the registry, where their digests differ."""

from __future__ import annotations

import base64
import hashlib
import json
import tempfile
from collections.abc import Sequence
from typing import NamedTuple

from .._base import commands
from .._base.errors import GpufleetError
from .._base.run import Run
from .._system import login_rules
from .._system.login_rules import Logins
from .registry_rules import Image

_COPY_SECONDS = 4 * 3600
_EXACT = "--preserve-digests"


class Target(NamedTuple):
    address: str
    certificates: str  # a folder laid out as skopeo's --cert-dir


def ensure(run: Run, images: Sequence[Image], logins: Logins, target: Target) -> None:
    """Mirror each image. One that fails does not hold back the others."""
    failures = []
    for image in images:
        with tempfile.NamedTemporaryFile("w") as secrets:  # and not on the command line, which every user sees
            secrets.write(_auth_file([image.registry, target.address], logins))
            secrets.flush()
            try:
                _mirror(run, image, target, f"--authfile={secrets.name}")
            except GpufleetError as error:
                failures.append(f"{image.source()}: {error}")
    if failures:
        raise GpufleetError(
            "\n".join(
                [
                    "These images were not mirrored. If a registry needs a login, set image_registry_ngc_api_key or "
                    "image_registry_logins.",
                    *failures,
                ]
            )
        )


def name_hidden_from_enroot(run: Run, images: Sequence[Image], target: Target) -> None:
    """Enroot's first request accepts no format by name, and the registry then denies having an image in OCI's."""
    for image in images:
        copy = f"docker://{target.address}/{image.local}"
        found = commands.run(["skopeo", "inspect", "--raw", f"--cert-dir={target.certificates}", copy], 120)
        # A preview may find no copy yet.
        if found.ok and "vnd.docker." not in json.loads(found.stdout).get("mediaType", ""):
            folder, tag = target.certificates, f"{image.tag or 'pinned'}-enroot"
            run.warnings.append(
                f"Enroot cannot import {image.local} from this registry, since it is in OCI's format. Give it a copy "
                f"under another tag: skopeo copy --format v2s2 --src-cert-dir {folder} --dest-cert-dir {folder} "
                f"{copy} docker://{target.address}/{image.path}:{tag}"
            )


def _auth_file(hosts: Sequence[str], logins: Logins) -> str:
    auths = {}
    for host in hosts:
        if login := login_rules.for_registry(host, logins, "image_registry"):
            auths[host] = {"auth": base64.b64encode(":".join(login).encode()).decode()}
    return json.dumps({"auths": auths})


def _mirror(run: Run, image: Image, target: Target, login: str) -> None:
    if run.check_mode and not commands.which("skopeo"):
        run.act(f"mirror {image.source()}")
        return
    copy = f"docker://{target.address}/{image.local}"
    trust = f"--cert-dir={target.certificates}"
    wanted = image.digest or _digest(f"docker://{image.source()}", login)
    try:
        present = _digest(copy, login, trust)
    except GpufleetError:
        present = ""
    if present == wanted or not run.act(f"mirror {image.source()}"):
        return
    # Without this flag, skopeo compresses a layer that is not.
    exact = [_EXACT] if _EXACT in _skopeo("copy", "--help") else []
    places = (f"--dest-cert-dir={target.certificates}", f"docker://{image.source(wanted)}", copy)
    _skopeo("copy", "--all", *exact, login, *places, timeout=_COPY_SECONDS)
    if _digest(copy, login, trust) != wanted:
        remedy = "Use an image with a manifest of schema 2" if exact else f"Install a skopeo that has {_EXACT}"
        raise GpufleetError(f"its digest changed on the way. {remedy}.")


def _digest(image: str, *access: str) -> str:
    return f"sha256:{hashlib.sha256(_skopeo('inspect', '--raw', *access, image).encode()).hexdigest()}"


def _skopeo(*arguments: str, timeout: float = 120) -> str:
    if not (result := commands.run(["skopeo", *arguments], timeout)).ok:
        raise GpufleetError(result.tail(2))
    return result.stdout
