"""Decides where Apptainer and SingularityCE come from, and writes the texts of the files that go with them."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from .._base.errors import GpufleetError
from .._system.platform_rules import Distribution
from .settings import ApptainerSettings

_VERSIONS = {"apptainer": "1.5.3", "singularity-ce": "4.4.2"}
_PROJECTS = {"apptainer": "apptainer/apptainer", "singularity-ce": "sylabs/singularity"}
_CODENAMES = {"ubuntu2204": "jammy", "ubuntu2404": "noble"}
_PROFILE = """\
# Written by gpufleet. Builds fail on most shared file systems, and users cannot share a cache.
if [ -d {0} ] && [ -z "${{APPTAINER_TMPDIR:-}}${{SINGULARITY_TMPDIR:-}}" ]; then
    export {1}_TMPDIR={0}
fi
if [ -d {0} ] && [ -z "${{APPTAINER_CACHEDIR:-}}${{SINGULARITY_CACHEDIR:-}}" ]; then
    export {1}_CACHEDIR={0}/cache-"$(id -u)"
    mkdir -m 700 "${1}_CACHEDIR" 2>/dev/null || true
    # Another user may have taken the name.
    [ -O "${1}_CACHEDIR" ] && [ ! -L "${1}_CACHEDIR" ] || unset {1}_CACHEDIR
fi
"""
_APPARMOR = """\
# Written by gpufleet. Ubuntu lets only programs with such a profile use user namespaces.
abi <abi/4.0>,
include <tunables/global>

profile gpufleet-apptainer "{0}{{,-suid}}" flags=(unconfined) {{
  userns,
}}
"""


class Image(NamedTuple):
    source: str
    path: str
    no_https: bool = False

    @property
    def registry(self) -> str:
        host, slash, _after = self.source.partition("://")[2].partition("/")
        return host.lower() if slash and re.search(r"[.:]|^localhost$", host) else "docker.io"


def images(asked: Sequence[Mapping[str, Any]]) -> list[Image]:
    for entry in asked:
        if not _is_image(entry):
            raise GpufleetError(
                f"apptainer_images has an entry with the keys {', '.join(entry)}. Write each like "
                "{source: docker://nvcr.io/nvidia/pytorch:25.06-py3, path: /shared/pytorch.sif}."
            )
    return [Image(**entry) for entry in asked]


def _is_image(entry: Mapping[str, Any]) -> bool:
    return (
        {"source", "path"} <= entry.keys() <= set(Image._fields)
        and isinstance(entry.get("no_https", False), bool)
        and bool(re.fullmatch(r"\w+://\S+", str(entry["source"])))
        and str(entry["path"]).startswith("/")
    )


def package_url(system: Distribution, architecture: str, settings: ApptainerSettings) -> str:
    """Give the address of a package file, for where no repository has it. The projects publish for x86_64 alone."""
    flavour, url = settings.flavour, settings.package_url
    version = settings.version or _VERSIONS[flavour]
    if not re.fullmatch(r"\d+(?:\.\d+)+", version):
        raise GpufleetError(f"apptainer_version is {version!r}. Give a version such as {_VERSIONS[flavour]}.")
    if url.startswith("http:") and not settings.package_sha256:
        raise GpufleetError("apptainer_package_url is not https, so set apptainer_package_sha256 too.")
    if url:
        return url
    name = _deb(system, flavour, version) if system.uses_apt else _rpm(system, flavour, version)
    # EPEL has both for any architecture, at its own version.
    if architecture == "x86_64" and name and (system.uses_apt or settings.version):
        return f"https://github.com/{_PROJECTS[flavour]}/releases/download/v{version}/{name}"
    return ""


def _deb(system: Distribution, flavour: str, version: str) -> str | None:
    if flavour == "apptainer":
        build = "-trixie+" if system.repository in ("debian13", "ubuntu2604") else ""
        return f"apptainer_{version}{build}_amd64.deb"
    codename = _CODENAMES.get(system.repository)
    return f"singularity-ce_{version}-{codename}_amd64.deb" if codename else None


def _rpm(system: Distribution, flavour: str, version: str) -> str | None:
    if flavour == "apptainer":
        return f"apptainer-{version}-1{'.el10' if system.release == '10' else ''}.x86_64.rpm"
    return f"singularity-ce-{version}-1.el{system.release}.x86_64.rpm" if system.family == "el" else None


def profile(scratch: str, prefix: str) -> str:
    if not re.fullmatch(r"(?:/[\w.+-]+){2,}", scratch, re.ASCII) or scratch in ("/var/tmp", "/dev/shm"):
        raise GpufleetError(
            f"apptainer_scratch is {scratch!r}. Give a directory of its own, such as /var/tmp/apptainer."
        )
    return _PROFILE.format(shlex.quote(scratch), prefix)


def apparmor_profile(starter: str) -> str:
    return _APPARMOR.format(starter)
