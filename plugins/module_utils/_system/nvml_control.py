"""Changing GPUs through pynvml. Call each function under a time limit."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .._base.errors import GpufleetError
from .nvml import Session

_GRAPHICS, _MEMORY = 0, 2
_MOST = 32  # above any count of profiles, places or instances


def _open(index: int | None = None) -> tuple[Any, Any]:
    import pynvml

    pynvml.nvmlInit()
    return pynvml, None if index is None else pynvml.nvmlDeviceGetHandleByIndex(index)


def gpus() -> list[dict[str, Any]]:
    nvml, _unused = _open()
    session = Session(nvml)
    ask = session.ask
    found = []
    for index in range(nvml.nvmlDeviceGetCount()):
        handle = nvml.nvmlDeviceGetHandleByIndex(index)
        memory_clocks = ask("DeviceGetSupportedMemoryClocks", handle) or []
        ecc = ask("DeviceGetEccMode", handle)
        gpu: dict[str, Any] = {**session.gpu(index, handle)}
        pci = nvml.nvmlDeviceGetPciInfo(handle)
        gpu |= {
            "device_id": f"{pci.pciDeviceId >> 16:04x}",
            "subsystem_id": f"{pci.pciSubSystemId >> 16:04x}",
            "subsystem_vendor": f"{pci.pciSubSystemId & 0xFFFF:04x}",
            "persistence": gpu["persistence_mode"],
            "ecc": ecc and bool(ecc[1]),
            "ecc_awaits_boot": bool(ecc and ecc[0] != ecc[1]),
            "power_limit": ask("DeviceGetPowerManagementLimit", handle, then=lambda mw: mw // 1000),
            "power_range": [mw // 1000 for mw in ask("DeviceGetPowerManagementLimitConstraints", handle) or (0, 0)],
            "memory_clock": ask("DeviceGetApplicationsClock", handle, _MEMORY),
            "graphics_clock": ask("DeviceGetApplicationsClock", handle, _GRAPHICS),
            "clocks": {clock: ask("DeviceGetSupportedGraphicsClocks", handle, clock) or [] for clock in memory_clocks},
            "is_busy": _is_busy(nvml, handle),
        }
        found.append(gpu)
    return found


def _is_busy(nvml: Any, handle: Any) -> bool:
    """Ask for its processes. One that cannot say is busy, unless it never can: then its open device files tell."""
    try:
        return bool(nvml.nvmlDeviceGetComputeRunningProcesses(handle))
    except nvml.NVMLError as error:
        return error.value not in (nvml.NVML_ERROR_NOT_SUPPORTED, nvml.NVML_ERROR_FUNCTION_NOT_FOUND)


def set_values(index: int, values: Mapping[str, int]) -> None:
    """Set a GPU's values, the power limit in watts. The two clocks come together."""
    nvml, handle = _open(index)
    for name, setter in {"persistence": "PersistenceMode", "ecc": "EccMode", "compute_mode": "ComputeMode"}.items():
        if name in values:
            getattr(nvml, f"nvmlDeviceSet{setter}")(handle, int(values[name]))
    if "power_limit" in values:
        nvml.nvmlDeviceSetPowerManagementLimit(handle, int(values["power_limit"]) * 1000)
    if "memory_clock" in values:
        nvml.nvmlDeviceSetApplicationsClocks(handle, values["memory_clock"], values["graphics_clock"])


def set_mig_mode(index: int, is_on: bool) -> bool:
    """Set the mode. Return False where it takes a reset of the GPU first."""
    nvml, handle = _open(index)
    nvml.nvmlDeviceSetMigMode(handle, int(is_on))
    return bool(nvml.nvmlDeviceGetMigMode(handle)[0] == is_on)


def _profiles(nvml: Any, function: str, handle: Any, *more: int) -> Iterator[Any]:
    answers = (Session(nvml).ask(function, handle, profile, *more) for profile in range(_MOST))
    return (answer for answer in answers if answer is not None)


def _listed(function: Any, handle: Any, profile: int, kind: Any) -> list[Any]:
    items, count = (kind * _MOST)(), ctypes.c_uint(_MOST)
    function(handle, profile, items, ctypes.byref(count))
    return list(items[: count.value])


def mig_profiles(index: int) -> dict[str, dict[str, Any]]:
    """List a GPU's profiles by name. It may name them only while MIG is on."""
    nvml, handle = _open(index)
    found = {}
    for info in _profiles(nvml, "DeviceGetGpuInstanceProfileInfo", handle):
        list_places = nvml.nvmlDeviceGetGpuInstancePossiblePlacements
        places = _listed(list_places, handle, info.id, nvml.c_nvmlGpuInstancePlacement_t)
        name = (info.name.decode() if isinstance(info.name, bytes) else info.name).removeprefix("MIG ")
        found[name] = {"id": info.id, "slices": info.sliceCount, "most": info.instanceCount}
        found[name]["places"] = [[place.start, place.size] for place in places]
    return found


def _destroy(nvml: Any, instance: Any) -> None:
    for part in _profiles(nvml, "GpuInstanceGetComputeInstanceProfileInfo", instance, 0):
        for one in _listed(nvml.nvmlGpuInstanceGetComputeInstances, instance, part.id, nvml.c_nvmlComputeInstance_t):
            nvml.nvmlComputeInstanceDestroy(one)
    nvml.nvmlGpuInstanceDestroy(instance)


def replace_instances(index: int, wanted: Sequence[tuple[Mapping[str, Any], Sequence[int]]]) -> None:
    """Make an instance of each profile, at its start and size, with one compute instance that fills it."""
    nvml, handle = _open(index)
    for info in _profiles(nvml, "DeviceGetGpuInstanceProfileInfo", handle):
        for instance in _listed(nvml.nvmlDeviceGetGpuInstances, handle, info.id, nvml.c_nvmlGpuInstance_t):
            _destroy(nvml, instance)
    for profile, place in wanted:
        where = ctypes.byref(nvml.c_nvmlGpuInstancePlacement_t(*place))
        instance = nvml.nvmlDeviceCreateGpuInstanceWithPlacement(handle, profile["id"], where)
        parts = _profiles(nvml, "GpuInstanceGetComputeInstanceProfileInfo", instance, 0)
        whole = [part for part in parts if part.sliceCount == profile["slices"]]
        if not whole:
            raise GpufleetError("the driver offers no compute instance that fills a GPU instance")
        nvml.nvmlGpuInstanceCreateComputeInstance(instance, max(whole, key=lambda part: part.multiprocessorCount).id)
