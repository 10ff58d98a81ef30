"""Decides which driver a machine gets: from where, of which branch, and with which modules."""

from __future__ import annotations

from typing import NamedTuple

from .._base.errors import GpufleetError
from .._system.machine_rules import GRACE_HOPPER, Gpu, Machine
from .._system.platform_rules import Distribution
from .request_rules import Request

_FIRST_MAXWELL, _FIRST_TURING, _FIRST_BLACKWELL = 0x1340, 0x1E00, 0x2900
_OLDEST_BRANCH, _FIRST_OPEN_BY_DEFAULT, _FIRST_FOR_BLACKWELL = 515, 560, 570
LAST_BEFORE_TURING = 580
_LAST_FOR_KEPLER, _LAST_PROPRIETARY = 470, 610


class Choice(NamedTuple):
    source: str  # nvidia or distribution
    branch: int
    modules: str  # open or proprietary
    prebuilt: bool = False  # Canonical's signed modules, in place of DKMS

    @property
    def is_open(self) -> bool:
        return self.modules == "open"


def is_before_turing(gpu: Gpu) -> bool:
    return int(gpu.device_id, 16) < _FIRST_TURING


def choose(system: Distribution, machine: Machine, request: Request) -> Choice:
    _check_hardware(machine)
    old = next(filter(is_before_turing, machine.gpus), None)
    wants_signed = machine.secure_boot and not request.has_signing_key and system.family == "ubuntu"
    source = request.source
    if source == "auto":
        usual = LAST_BEFORE_TURING if old else system.default_branch
        nvidia_lacks_it = (request.branch or usual) < system.oldest_branch
        system_has_it = system.own_branch and (system.family == "ubuntu" or request.branch in (None, system.own_branch))
        source = "distribution" if wants_signed or (nvidia_lacks_it and system_has_it) else "nvidia"
    if source == "distribution" and not system.own_branch:
        raise GpufleetError("This distribution has no NVIDIA driver of its own. Set nvidia_driver_source to nvidia.")

    default = system.own_branch if source == "distribution" else system.default_branch
    branch = request.branch or (min(default, LAST_BEFORE_TURING) if old else default)
    modules = request.modules
    if modules == "auto":
        is_open = any(map(_needs_open, machine.gpus)) or (not old and branch >= _FIRST_OPEN_BY_DEFAULT)
        modules = "open" if is_open else "proprietary"
    choice = Choice(source, branch, modules, prebuilt=wants_signed and source == "distribution")
    check_fit(machine, branch, modules)
    _check_source(system, machine, choice, old)
    return choice


def _is_blackwell_or_later(gpu: Gpu) -> bool:
    return int(gpu.device_id, 16) >= _FIRST_BLACKWELL


def _needs_open(gpu: Gpu) -> bool:
    return _is_blackwell_or_later(gpu) or gpu.device_id in GRACE_HOPPER


def _check_hardware(machine: Machine) -> None:
    if machine.virtual_gpus:
        raise GpufleetError(
            f"The {machine.virtual_gpus[0]} is a vGPU, which needs the GRID guest driver from your cloud or "
            "hypervisor. Install that; the role then adopts it."
        )
    for gpu in filter(is_before_turing, machine.gpus):
        if int(gpu.device_id, 16) < _FIRST_MAXWELL:
            raise GpufleetError(f"The {gpu} needs branch 470 or older. Install that by hand; the role then adopts it.")
        if new := next(filter(_needs_open, machine.gpus), None):
            raise GpufleetError(
                f"No one driver serves both the {gpu} and the {new}. Take one of them out of the machine."
            )


def check_fit(machine: Machine, branch: int, modules: str | None) -> None:
    """Refuse a driver that does not serve every GPU. `modules` is None where they are not known."""
    for gpu in machine.gpus:
        if int(gpu.device_id, 16) < _FIRST_MAXWELL and branch > _LAST_FOR_KEPLER:
            raise GpufleetError(f"Branch {branch} does not support the {gpu}. Use branch {_LAST_FOR_KEPLER}.")
        if is_before_turing(gpu) and branch > LAST_BEFORE_TURING:
            raise GpufleetError(f"Branch {branch} does not support the {gpu}. Use branch {LAST_BEFORE_TURING}.")
        if is_before_turing(gpu) and modules == "open":
            raise GpufleetError(f"The open modules do not support the {gpu}. Set nvidia_driver_modules to proprietary.")
        if _needs_open(gpu) and modules == "proprietary":
            raise GpufleetError(f"The {gpu} works only with the open modules. Set nvidia_driver_modules to open.")
        if _is_blackwell_or_later(gpu) and branch < _FIRST_FOR_BLACKWELL:
            raise GpufleetError(
                f"Branch {branch} does not support the {gpu}. Use {_FIRST_FOR_BLACKWELL} or newer, from NVIDIA's "
                "repository."
            )
    if branch > _LAST_PROPRIETARY and modules == "proprietary":
        raise GpufleetError(f"Branch {branch} has open modules only. Use the open modules, or branch 595.")


def _check_source(system: Distribution, machine: Machine, choice: Choice, old: Gpu | None) -> None:
    floor = max(_OLDEST_BRANCH, system.oldest_branch if choice.source == "nvidia" else 0)
    if choice.branch < floor:
        remedy = f"Use {floor} or newer."
        if old and floor > LAST_BEFORE_TURING:
            remedy = "Set nvidia_driver_source to distribution, and leave nvidia_driver_branch unset."
        raise GpufleetError(f"Branch {choice.branch} is not available for {system.repository}. {remedy}")
    if (system.family, choice.source) != ("debian", "distribution"):
        return
    if choice.branch != system.own_branch:
        raise GpufleetError(
            f"Debian {system.release} has only branch {system.own_branch}. Use that branch, or set "
            "nvidia_driver_source to nvidia."
        )
    if machine.fabric or machine.has_multi_node_nvlink:
        raise GpufleetError(
            "Debian's own packages lack this machine's NVLink services. Set nvidia_driver_source to nvidia."
        )
