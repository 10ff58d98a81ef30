"""Names the packages that belong to the kernel."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping


def is_kernel(name: str) -> bool:
    return bool(re.fullmatch(r"linux-image-.*|kernel[\d.]*(?:-64k|-rt)?(?:-core)?", name))


def release_of(name: str, version: str, architecture: str) -> str | None:
    """Give the release of the kernel in a package, as uname would."""
    if deb := re.fullmatch(r"linux-image-(?:unsigned-)?(\d.*?)(?:-unsigned)?", name):
        return deb[1]
    if rpm := re.fullmatch(r"kernel[\d.]*(?:-(64k|rt))?(?:-core)?", name):
        return f"{version}.{architecture}" + (f"+{rpm[1]}" if rpm[1] else "")
    return None


def following(installed: Collection[str]) -> list[str]:
    """List the packages whose newest version brings the newest kernel."""
    pattern = r"linux-image-(?!unsigned)[a-z][\w.-]*|kernel[\d.]*(?:-64k|-rt)?(?:-core|-modules(?:-core|-extra)?)?"
    return sorted(name for name in installed if re.fullmatch(pattern, name))


def debs(release: str, installed: Collection[str]) -> list[str]:
    """Name a kernel's packages. Ubuntu keeps most drivers, InfiniBand's among them, in a second one."""
    has_extra = any(name.startswith("linux-modules-extra-") for name in installed)
    return [f"linux-image-{release}", f"linux-modules-extra-{release}"] if has_extra else [f"linux-image-{release}"]


def compilers(configuration: str) -> list[str]:
    """Name the debs of the compiler that built a kernel. Its modules need the same, and the open ones C++ too."""
    match = re.search(r'^CONFIG_CC_VERSION_TEXT="[^"(]*gcc[^"(]*\([^"]*\) (\d+)\.', configuration, re.M)
    return [f"gcc-{match[1]}", f"g++-{match[1]}"] if match else []


def header_metapackages(installed: Mapping[str, str]) -> dict[str, str]:
    """List those that bring each later kernel's headers, at versions that bring no newer kernel now."""
    pairs = {
        name.replace("image", "headers", 1): version
        for name, version in installed.items()
        if re.fullmatch(r"linux-image-(?!unsigned)[a-z][\w.-]*", name)
    }
    return {name: version for name, version in pairs.items() if name not in installed}
