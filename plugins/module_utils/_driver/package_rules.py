"""Names the packages that make up a driver, under each source's names."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from .._base import versions
from .._packages.family_rules import Family
from .._system.machine_rules import NVLSM
from .._system.platform_rules import Distribution
from .choice_rules import Choice

_GLOBS = ("*nvidia*", "libcuda*", "libnv*", "libxnvctrl*", "cuda-drivers*")
_FAMILY = re.compile("|".join(glob.replace("*", ".*") for glob in _GLOBS))
# Only the kernel module makes a driver: the libraries also come as dependencies of other software.
_MODULE = re.compile(
    r"nvidia-dkms|nvidia-(?:[\w-]+-)?kernel-(?:open-)?dkms|nvidia-headless-no-dkms"
    r"|a?kmod-nvidia(?:$|-(?:open|latest|\d))"
)
# Canonical's signed modules have their kernel's version, and this one has their driver's. The libraries need it too.
_COMMON = re.compile(r"nvidia-kernel-common-(\d{3})(?:-server)?")
_SIGNED = re.compile(r"linux-modules-nvidia-\d{3}-")  # not nvidia-fs, which is GPUDirect Storage
_TOOLS = ("nvidia-modprobe", "nvidia-persistenced")
_PIN_HEADING = """\
# Written by gpufleet. Libraries that move under a loaded kernel module break every new job,
# so the whole driver stays at one version, whatever upgrades are run.
"""


class Names(NamedTuple):
    matched: list[str]  # carry the driver's version
    optional: list[str]  # do so too, but are not split out in every release
    unversioned: list[str]


def names(
    system: Distribution, choice: Choice, fabric: str = "", installed: Collection[str] = (), *, imex: bool = False
) -> Names:
    found = _driver(system, choice, canonicals_series(choice, installed))
    is_canonicals = (system.family, choice.source) == ("ubuntu", "distribution")
    if choice.branch >= 620 and not is_canonicals:  # the services then have versions of their own
        soname = "1" if system.uses_apt else ""
        if fabric:
            found.matched.append(f"libnvidia-fmdrv{soname}")
            found.unversioned.append("nvidia-fabricmanager-direct")
        if imex:
            found.matched.append(f"libnvidia-imex{soname}")
            found.unversioned.append("nvidia-imex-direct")
    else:
        suffix = f"-{choice.branch}" if is_canonicals or choice.branch < 580 else ""
        if fabric:
            is_old_rpm = suffix and not system.uses_apt
            found.matched.append("nvidia-fabric-manager" if is_old_rpm else f"nvidia-fabricmanager{suffix}")
        if imex:
            found.matched.append(f"nvidia-imex{suffix}")
    if fabric == NVLSM:
        found.unversioned.extend(["nvlsm", "infiniband-diags"])
    return found


def canonicals_series(choice: Choice, installed: Collection[str]) -> str:
    """Choose the series for servers, unless the other is there already: the two do not mix."""
    return f"{choice.branch}" if f"nvidia-kernel-common-{choice.branch}" in installed else f"{choice.branch}-server"


def _driver(system: Distribution, choice: Choice, series: str) -> Names:
    flavour = "-open" if choice.is_open else ""
    if not system.uses_apt:
        module = "kmod-nvidia-open-dkms" if choice.is_open else "kmod-nvidia-latest-dkms"
        return Names([module, "nvidia-driver-cuda"], [*_TOOLS], [])
    if system.family == "debian" and choice.source == "distribution":
        return Names([f"nvidia{flavour}-kernel-dkms", "nvidia-smi", "libcuda1"], [], [*_TOOLS])
    if system.family == "debian":
        compute = ["nvidia-driver-cuda"] if choice.branch >= 560 else ["nvidia-smi", "libcuda1"]
        return Names([f"nvidia-kernel{flavour}-dkms", *compute], [*_TOOLS], [])
    if choice.source == "distribution":
        headless = "nvidia-headless-no-dkms" if choice.prebuilt else "nvidia-headless"
        return Names([f"{headless}-{series}{flavour}", f"nvidia-utils-{series}"], [], [])
    suffix = f"-{choice.branch}" if choice.branch < 590 else ""
    split_out = [f"nvidia-utils{suffix}", f"nvidia-compute-utils{suffix}"] if suffix else []
    return Names([f"nvidia-dkms{suffix}{flavour}", f"libnvidia-compute{suffix}"], [*_TOOLS, *split_out], [])


def prebuilt_modules(choice: Choice, kernel: str, installed: Collection[str] = ()) -> tuple[str, str]:
    """Name Canonical's package for this kernel, and the one that follows later kernels of its flavour."""
    stem = f"linux-modules-nvidia-{canonicals_series(choice, installed)}{'-open' if choice.is_open else ''}"
    return f"{stem}-{kernel}", f"{stem}-{kernel.split('-', 2)[-1]}"


def is_prebuilt(installed: Collection[str]) -> bool:
    """Say whether the modules are Canonical's signed ones. Where DKMS builds them too, its own are loaded."""
    return any(map(_SIGNED.match, installed)) and not any(name.startswith("nvidia-dkms") for name in installed)


def tied_to_prebuilt_modules(installed: Collection[str]) -> list[str]:
    """List the metapackages that would bring a kernel for which a held driver has no module."""
    if not is_prebuilt(installed):
        return []
    modules = r"-modules-nvidia-\d+(?:-server)?(?:-open)?"
    of_flavour = re.compile(rf"linux{modules}-(?:\d[\d.]*-\d+-)?([a-z].*)")
    found = [match[1] for match in map(of_flavour.fullmatch, installed) if match]
    if "generic" in found:
        found.append("virtual")  # cloud images' name for that kernel
    flavours = "|".join(map(re.escape, found))
    tied = rf"linux(?:-image|-headers|{modules})?-(?:{flavours})(?:-.*)?"
    return sorted(name for name in installed if flavours and re.fullmatch(tied, name))


def stream(choice: Choice) -> str:
    return f"{choice.branch}-{'open' if choice.is_open else 'dkms'}"


def is_core(name: str) -> bool:
    """Say whether the package holds the module, or is tied to it."""
    return bool(_MODULE.match(name) or _COMMON.fullmatch(name))


def module_package(installed: Mapping[str, str]) -> str | None:
    """Find the package that gives the driver its version."""
    has_prebuilt = any(map(_SIGNED.match, installed))
    names = [name for name in installed if _MODULE.match(name) or (has_prebuilt and _COMMON.fullmatch(name))]
    return max(names, key=lambda name: versions.parse(installed[name]), default=None)


def packaged_version(installed: Mapping[str, str]) -> str | None:
    return versions.find(installed[name]) if (name := module_package(installed)) else None


def bright_package(installed: Collection[str]) -> str | None:
    """Find Bright's own driver, which compiles its module at each boot and keeps its libraries under /cm."""
    return next((name for name in installed if re.fullmatch(r"cuda-driver(?:-legacy)?(?:-\d{3})?", name)), None)


def left_by_libraries(installed: Mapping[str, str]) -> str | None:
    """Find the package that Ubuntu's libraries have brought along, where there is no module."""
    return None if module_package(installed) else next(filter(_COMMON.fullmatch, installed), None)


def of_version(installed: Mapping[str, str], version: str) -> list[str]:
    return sorted(name for name, have in installed.items() if is_of_family(name) and versions.find(have) == version)


def is_of_family(name: str) -> bool:
    return bool(_FAMILY.fullmatch(name))


DRIVER_FAMILY = Family(
    name="nvidia-driver",
    title="NVIDIA driver",
    noun="Driver",
    pin_heading=_PIN_HEADING,
    globs=_GLOBS,
    members=of_version,
    is_core=is_core,
    leader=module_package,
    companions=tied_to_prebuilt_modules,
    companions_warning="are held with the driver, since a later kernel's signed modules need a later driver. "
    "upgrade.yml moves them together.",
)
