"""The packages that make up a driver, under each source's names."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from .._base import versions
from .._system.machine_rules import NVLSM
from .._system.platform_rules import Distribution
from .choice_rules import Choice

FAMILY_GLOBS = ("*nvidia*", "libcuda*", "libnv*", "libxnvctrl*", "cuda-drivers*")
_FAMILY = re.compile("|".join(glob.replace("*", ".*") for glob in FAMILY_GLOBS))
# Only the kernel module makes a driver: the libraries also come as dependencies of other software.
_MODULE = re.compile(
    r"nvidia-dkms|nvidia-(?:[\w-]+-)?kernel-(?:open-)?dkms|nvidia-headless-no-dkms"
    r"|a?kmod-nvidia(?:$|-(?:open|latest|\d))"
)
# Canonical's signed modules have their kernel's version, and this one has their driver's. The libraries need it too.
_COMMON = re.compile(r"nvidia-kernel-common-(\d{3})(?:-server)?")
_TOOLS = ("nvidia-modprobe", "nvidia-persistenced")


class Packages(NamedTuple):
    """`matched` and `optional` carry the driver's version; `optional` ones are not split out in every release."""

    matched: list[str]
    optional: list[str]
    unversioned: list[str]


def packages(
    system: Distribution, choice: Choice, fabric: str = "", imex: bool = False, installed: Collection[str] = ()
) -> Packages:
    driver = _driver(system, choice, canonicals_series(choice, installed))
    matched, unversioned = _nvlink(system, choice, bool(fabric), imex)
    unversioned += ["nvlsm", "infiniband-diags"] * (fabric == NVLSM)
    return Packages(driver.matched + matched, driver.optional, driver.unversioned + unversioned)


def canonicals_series(choice: Choice, installed: Collection[str]) -> str:
    """The one for servers, unless the other is there already: the two do not mix."""
    return f"{choice.branch}" if f"nvidia-kernel-common-{choice.branch}" in installed else f"{choice.branch}-server"


def _driver(system: Distribution, choice: Choice, series: str) -> Packages:
    is_open, flavour = choice.modules == "open", "-open" * (choice.modules == "open")
    if not system.uses_apt:
        return Packages([f"kmod-nvidia-{'open' if is_open else 'latest'}-dkms", "nvidia-driver-cuda"], [*_TOOLS], [])
    if system.family == "debian" and choice.source == "distribution":
        return Packages([f"nvidia{flavour}-kernel-dkms", "nvidia-smi", "libcuda1"], [], [*_TOOLS])
    if system.family == "debian":
        compute = ["nvidia-driver-cuda"] if choice.branch >= 560 else ["nvidia-smi", "libcuda1"]
        return Packages([f"nvidia-kernel{flavour}-dkms", *compute], [*_TOOLS], [])
    if choice.source == "distribution":
        headless = f"nvidia-headless{'-no-dkms' * choice.prebuilt}-{series}{flavour}"
        return Packages([headless, f"nvidia-utils-{series}"], [], [])
    suffix = f"-{choice.branch}" if choice.branch < 590 else ""
    split_out = [f"nvidia-utils{suffix}", f"nvidia-compute-utils{suffix}"] if suffix else []
    return Packages([f"nvidia-dkms{suffix}{flavour}", f"libnvidia-compute{suffix}"], [*_TOOLS, *split_out], [])


def _nvlink(system: Distribution, choice: Choice, fabric: bool, imex: bool) -> tuple[list[str], list[str]]:
    """Those with the driver's version, and those with their own."""
    canonical = (system.family, choice.source) == ("ubuntu", "distribution")
    if choice.branch >= 620 and not canonical:
        soname = "1" * system.uses_apt
        libraries = [f"libnvidia-fmdrv{soname}"] * fabric + [f"libnvidia-imex{soname}"] * imex
        return libraries, ["nvidia-fabricmanager-direct"] * fabric + ["nvidia-imex-direct"] * imex
    suffix = f"-{choice.branch}" if canonical or choice.branch < 580 else ""
    manager = "nvidia-fabric-manager" if suffix and not system.uses_apt else f"nvidia-fabricmanager{suffix}"
    return [manager] * fabric + [f"nvidia-imex{suffix}"] * imex, []


def prebuilt_modules(choice: Choice, kernel: str, installed: Collection[str] = ()) -> tuple[str, str]:
    """Canonical's package for this kernel, and the one that follows later kernels of its flavour."""
    stem = f"linux-modules-nvidia-{canonicals_series(choice, installed)}{'-open' * (choice.modules == 'open')}"
    return f"{stem}-{kernel}", f"{stem}-{kernel.split('-', 2)[-1]}"


def stream(choice: Choice) -> str:
    return f"{choice.branch}-{'open' if choice.modules == 'open' else 'dkms'}"


def is_core(name: str) -> bool:
    """Whether it holds the module, or is tied to it."""
    return bool(_MODULE.match(name) or _COMMON.fullmatch(name))


def module_package(installed: Mapping[str, str]) -> str | None:
    """The one that gives the driver its version."""
    has_prebuilt = any(name.startswith("linux-modules-nvidia-") for name in installed)
    names = [name for name in installed if _MODULE.match(name) or (has_prebuilt and _COMMON.fullmatch(name))]
    return max(names, key=lambda name: versions.parse(installed[name]), default=None)


def packaged_version(installed: Mapping[str, str]) -> str | None:
    return versions.find(installed[name]) if (name := module_package(installed)) else None


def brights(installed: Collection[str]) -> str | None:
    """Bright's own package of the driver. It compiles its module at each boot, and keeps its libraries under /cm."""
    return next((name for name in installed if re.fullmatch(r"cuda-driver(?:-legacy)?(?:-\d{3})?", name)), None)


def left_by_libraries(installed: Mapping[str, str]) -> str | None:
    """What Ubuntu's libraries have brought along, where there is no module."""
    return None if module_package(installed) else next(filter(_COMMON.fullmatch, installed), None)


def of_version(installed: Mapping[str, str], version: str) -> list[str]:
    return sorted(name for name, have in installed.items() if is_of_family(name) and versions.find(have) == version)


def is_of_family(name: str) -> bool:
    return bool(_FAMILY.fullmatch(name))
