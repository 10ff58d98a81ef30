"""Which systems are served, how they differ, and when a host is left alone."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from .._base.errors import GpufleetError


class Distribution(NamedTuple):
    family: str  # debian, ubuntu, el or amazon
    release: str
    repository: str  # its directory in NVIDIA's repository
    key_file: str
    fingerprint: str  # empty where NVIDIA has published none
    default_branch: int = 580
    oldest_branch: int = 0  # in NVIDIA's repository
    own_branch: int = 0  # the default of the distribution's own packages; 0 where it has none
    has_streams: bool = False
    pythons: tuple[str, ...] = ("python3",)  # packages with Python 3.9 or newer, the best first
    key_checksum: str = ""  # in place of a fingerprint: the SHA-256 of the key's file, without its Version line

    @property
    def uses_apt(self) -> bool:
        return self.family in ("debian", "ubuntu")


_DEB_2022 = ("3bf863cc.pub", "EB693B3035CD5710E231E123A4B469963BF863CC")
_RPM_2022 = ("D42D0685.pub", "610C7B14E068A878070DA4E99CD0A493D42D0685")
_DEBIAN_13 = ("8793F200.pub", "02182E60104FCDC26EAE1B8597A5D4CB8793F200")
_UBUNTU_26 = ("60DF8A40.pub", "14BAFBC7562AD710CA04E69905FBB6DA60DF8A40")
_RHEL_10_KEY = "afbea87d3b979b3788ef34223aeeb323ade481128e2c133723ae99b8a51368bb"
DISTRIBUTIONS = {
    (system.family, system.release): system
    for system in (
        Distribution("debian", "12", "debian12", *_DEB_2022, own_branch=535),
        Distribution("debian", "13", "debian13", *_DEBIAN_13, default_branch=595, oldest_branch=590, own_branch=550),
        Distribution("ubuntu", "22.04", "ubuntu2204", *_DEB_2022, own_branch=580),
        Distribution("ubuntu", "24.04", "ubuntu2404", *_DEB_2022, own_branch=580),
        Distribution(
            "ubuntu", "26.04", "ubuntu2604", *_UBUNTU_26, default_branch=595, oldest_branch=590, own_branch=580
        ),
        Distribution("el", "8", "rhel8", *_RPM_2022, has_streams=True, pythons=("python3.12", "python39")),
        Distribution("el", "9", "rhel9", *_RPM_2022, has_streams=True),
        Distribution("el", "10", "rhel10", "CDF6BA43.pub", "", oldest_branch=580, key_checksum=_RHEL_10_KEY),
        Distribution("amazon", "2023", "amzn2023", *_RPM_2022, own_branch=580, has_streams=True),
    )
}
FAMILIES = {"rhel": "el", "rocky": "el", "almalinux": "el", "amzn": "amazon", "debian": "debian", "ubuntu": "ubuntu"}
_SUPPORTED = "Debian 12 and 13, Ubuntu 22.04, 24.04 and 26.04, RHEL, Rocky and Alma 8 to 10, and Amazon Linux 2023"
REPOSITORY_ARCHITECTURES = {"x86_64": "x86_64", "aarch64": "sbsa"}
NO_GPU = "no NVIDIA GPU on the PCI bus"
_ALL_VFIO = "every GPU is bound to vfio-pci, for virtual machines"
PYTHONS = ["/usr/bin/python3", *(f"/usr/bin/python3.{minor}" for minor in range(14, 8, -1)), "/usr/local/bin/python3"]
PYTHON_SUITS = "import json, sys; sys.exit(sys.version_info < (3, 9))"  # Debian's python3-minimal has no json
IMAGE_MARKER = "/run/gpufleet/image"  # only in the private /run of the chroot connection
SCRATCH_MARKER = "/.gpufleet-preview"  # in a copy of a tarball that only a preview uses


def distribution(os_release: Mapping[str, str], machine: str) -> Distribution:
    family = FAMILIES.get(os_release.get("ID", "").lower(), "")
    release = os_release.get("VERSION_ID", "")
    found = DISTRIBUTIONS.get((family, release if family == "ubuntu" else release.partition(".")[0]))
    if not found or machine not in REPOSITORY_ARCHITECTURES:
        raise GpufleetError(
            f"{os_release.get('PRETTY_NAME', 'This system')} on {machine} is not supported, so nothing was changed. "
            f"Supported are {_SUPPORTED}, on x86_64 and aarch64. Leave this host out with --limit."
        )
    return found


def skip_before_facts(os_release: Mapping[str, str], kernel_drivers: Sequence[str]) -> str | None:
    """Give a reason to skip a host that may have no Python. Each NVIDIA device has a word in `kernel_drivers`."""
    if os_release.get("ID") == "cos":
        return "Container-Optimized OS brings its own driver and has no package manager"
    return _skip_for_gpus(kernel_drivers)


def skip_after_facts(gpus: Sequence[Mapping[str, Any]]) -> str | None:
    return _skip_for_gpus([gpu["kernel_driver"] for gpu in gpus])


def _skip_for_gpus(kernel_drivers: Sequence[str | None]) -> str | None:
    if not kernel_drivers:
        return NO_GPU
    return _ALL_VFIO if set(kernel_drivers) == {"vfio-pci"} else None


def check_host(os_release: Mapping[str, str], machine: str, *, is_booted_or_image: bool) -> Distribution:
    system = distribution(os_release, machine)
    if not is_booted_or_image:
        raise GpufleetError(
            "systemd is not running on this host, so nothing was changed. For an image, use playbooks/image.yml, "
            "or the connection gpufleet.core.chroot."
        )
    return system


def python_commands(system: Distribution, lock_timeout: int) -> list[list[str]]:
    """List the commands to try in order, until there is a Python."""
    if not system.uses_apt:
        return [["dnf", "--assumeyes", "--setopt=install_weak_deps=0", "install", name] for name in system.pythons]
    apt = ["apt-get", "--yes", "--no-remove", "--no-install-recommends", f"-oDPkg::Lock::Timeout={lock_timeout}"]
    return [["apt-get", "update"], *([*apt, "install", name] for name in system.pythons)]


def controller_warning(system: Distribution, ansible_core: tuple[int, ...]) -> str | None:
    if (system.family, system.release) != ("el", "8") or ansible_core[:2] <= (2, 16):
        return None
    return (
        f"RHEL 8 needs ansible-core 2.16, and this is {'.'.join(map(str, ansible_core[:2]))}: Ansible's own dnf and "
        "package modules fail there. gpufleet's roles do not use them. For other roles: pip install 'ansible-core<2.17'"
    )


def proxy_environment(proxy: str, no_proxy: str) -> dict[str, str]:
    """Set the variables in which apt, dnf and Python look for the site's proxy."""
    values = {"http_proxy": proxy, "https_proxy": proxy, "no_proxy": no_proxy}
    return {name: value for name, value in values.items() if value}
