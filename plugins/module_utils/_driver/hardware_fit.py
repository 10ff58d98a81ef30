"""Says whether the installed driver can serve this machine. It asks no GPU, so it works early in a boot."""

from __future__ import annotations

from .._base import commands, versions
from .._base.errors import GpufleetError
from .._system import gpu_rules, hardware, kernel
from .._system.machine_rules import Gpu, Machine
from . import choice_rules


def has_gpus(generation: str | None = None) -> bool:
    return any(_is_served(gpu) and generation in (None, gpu_rules.generation(gpu.device_id)) for gpu in _on_the_bus())


def has_fabric() -> bool:
    return has_gpus() and bool(gpu_rules.nvswitches(hardware.nvidia_devices()) or hardware.fabric_bridges())


def has_driver() -> bool:
    """Say whether the machine has all the driver that it needs, as one with no GPUs has."""
    if has_fabric():
        return bool(commands.which("nv-fabricmanager"))
    return has_gpus() or not _on_the_bus()


def _on_the_bus() -> list[Gpu]:
    found = gpu_rules.gpus(hardware.nvidia_devices(), [])
    return [Gpu(one["device_id"], one["bus_id"]) for one in found if one["kernel_driver"] != "vfio-pci"]


def _is_served(gpu: Gpu) -> bool:
    """Say whether the module suits the GPU. A missing one does: the units show that fault, or it is yet to be built."""
    if hardware.loaded_module() or not (module := kernel.loadable_module()):
        return True
    try:
        choice_rules.check_fit(Machine([gpu], ""), versions.parse(module.version)[0], module.modules)
    except GpufleetError:
        return False
    return True
