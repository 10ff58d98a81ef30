"""Packages that belong to the kernel."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping


def is_kernel(name: str) -> bool:
    return bool(re.fullmatch(r"linux-image-.*|kernel[\d.]*(?:-64k|-rt)?(?:-core)?", name))


def release_of(name: str, version: str, architecture: str) -> str | None:
    """As uname gives it, of a package that holds a kernel."""
    if deb := re.fullmatch(r"linux-image-(?:unsigned-)?(\d.*?)(?:-unsigned)?", name):
        return deb[1]
    if rpm := re.fullmatch(r"kernel[\d.]*(?:-(64k|rt))?(?:-core)?", name):
        return f"{version}.{architecture}" + (f"+{rpm[1]}" if rpm[1] else "")
    return None


def following(installed: Collection[str]) -> list[str]:
    """Those whose newest version brings the newest kernel."""
    pattern = r"linux-image-(?!unsigned)[a-z][\w.-]*|kernel[\d.]*(?:-64k|-rt)?(?:-core|-modules(?:-core|-extra)?)?"
    return sorted(name for name in installed if re.fullmatch(pattern, name))


def debs(release: str, installed: Collection[str]) -> list[str]:
    """Ubuntu keeps most drivers, InfiniBand's among them, in a second package."""
    has_extra = any(name.startswith("linux-modules-extra-") for name in installed)
    return [f"linux-image-{release}", f"linux-modules-extra-{release}"] if has_extra else [f"linux-image-{release}"]


def compilers(configuration: str) -> list[str]:
    """Debian's names for the one that built a kernel. Its modules need the same, and the open ones need C++ too."""
    match = re.search(r'^CONFIG_CC_VERSION_TEXT="[^"(]*gcc[^"(]*\([^"]*\) (\d+)\.', configuration, re.M)
    return [f"gcc-{match[1]}", f"g++-{match[1]}"] if match else []


def header_metapackages(installed: Mapping[str, str]) -> dict[str, str]:
    """Those that bring headers with each later kernel, at the version of the kernel metapackage they pair with.

    A newer one would pull in a newer kernel.
    """
    pairs = {
        name.replace("image", "headers", 1): version
        for name, version in installed.items()
        if re.fullmatch(r"linux-image-(?!unsigned)[a-z][\w.-]*", name)
    }
    return {name: version for name, version in pairs.items() if name not in installed}


def tied_to_prebuilt_modules(installed: Mapping[str, str]) -> list[str]:
    """The metapackages that would bring a kernel for which a held driver has no module."""
    if any(name.startswith("nvidia-dkms") for name in installed):
        return []
    pattern = r"linux-modules-nvidia-\d+(?:-server)?(?:-open)?-(?:\d[\d.]*-\d+-)?([a-z].*)"
    flavours = {match[1] for name in installed if (match := re.fullmatch(pattern, name))}
    stems = r"linux(?:-image|-headers|-modules-nvidia-\d+(?:-server)?(?:-open)?)?"
    return sorted(n for n in installed if any(re.fullmatch(rf"{stems}-{re.escape(f)}(?:-.*)?", n) for f in flavours))
