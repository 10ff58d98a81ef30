"""Asking the driver through pynvml. Call `query` under a time limit: any of it can hang."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any

from .fact_types import GpuHealth, Mig, MigInstance, NvLink, NvmlAnswer, NvmlGpu

_COMPUTE_MODES = {0: "default", 1: "exclusive_thread", 2: "prohibited", 3: "exclusive_process"}
_LINK_PEERS = {0: "gpu", 1: "npu", 2: "switch"}
_MAX_LINKS = 36
_UNCORRECTED = 1
_SINCE_RESET = 0
_BRANDS = """unknown quadro tesla nvs grid geforce titan vapps vpc vcs vws cloudgaming quadrortx nvidiartx nvidia
    geforcertx titanrtx""".split()


def query(*, with_health: bool = False) -> NvmlAnswer:
    import pynvml  # late: it costs 150 ms, and arrives with the module's arguments

    try:
        pynvml.nvmlInit()
        return Session(pynvml).everything(with_health=with_health)
    except pynvml.NVMLError as error:
        return {"error": str(error), "error_code": error.value}


def sysfs_address(bus_id: str) -> str:
    """Turn NVML's 00000000:3B:00.0 into sysfs's 0000:3b:00.0."""
    domain, _separator, rest = bus_id.lower().partition(":")
    return f"{int(domain, 16):04x}:{rest}"


def _cuda_version(number: int) -> str:
    return f"{number // 1000}.{number % 1000 // 10}"


def _dotted(pair: tuple[int, int]) -> str:
    return f"{pair[0]}.{pair[1]}"


class Session:
    def __init__(self, pynvml: Any) -> None:
        self.nvml = pynvml

    def ask(self, function: str, *arguments: Any, then: Callable[[Any], Any] = lambda value: value) -> Any:
        """Call an NVML function. Return None for what this GPU or driver does not support."""
        try:
            value = getattr(self.nvml, f"nvml{function}")(*arguments)
        except self.nvml.NVMLError:
            return None
        return then(value.decode() if isinstance(value, bytes) else value)

    def everything(self, *, with_health: bool) -> NvmlAnswer:
        gpus = []
        errors = []
        for index in range(self.nvml.nvmlDeviceGetCount()):
            try:
                handle = self.nvml.nvmlDeviceGetHandleByIndex(index)
                gpu = self.gpu(index, handle)
                if with_health:
                    gpu["health"] = self.health(handle)
                    gpu["brand"] = self.ask("DeviceGetBrand", handle, then=dict(enumerate(_BRANDS)).get)
                    gpu["arch"] = self.ask("DeviceGetCudaComputeCapability", handle, then=_dotted)
                gpus.append(gpu)
            except self.nvml.NVMLError as error:
                errors.append(f"GPU {index}: {error}")
        return {
            "nvml_version": self.ask("SystemGetNVMLVersion"),
            "cuda_version": self.ask("SystemGetCudaDriverVersion", then=_cuda_version),
            "gpus": gpus,
            "gpu_errors": errors,
        }

    def gpu(self, index: int, handle: Any) -> NvmlGpu:
        return {
            "bus_id": sysfs_address(self.nvml.nvmlDeviceGetPciInfo(handle).busId),
            "index": index,
            "model": self.ask("DeviceGetName", handle),
            "uuid": self.ask("DeviceGetUUID", handle),
            "minor": self.ask("DeviceGetMinorNumber", handle),
            "memory_mib": self.memory(handle),
            "compute_mode": self.ask("DeviceGetComputeMode", handle, then=_COMPUTE_MODES.get),
            "persistence_mode": self.ask("DeviceGetPersistenceMode", handle, then=bool),
            "vbios_version": self.ask("DeviceGetVbiosVersion", handle),
            "nvlinks": self.links(handle),
            "mig": self.mig(handle),
        }

    def health(self, handle: Any) -> GpuHealth:
        _unused, _unused, remap_pending, remap_failed = self.ask("DeviceGetRemappedRows", handle) or (0, 0, 0, 0)
        fabric = self.nvml.c_nvmlGpuFabricInfo_t()
        self.ask("DeviceGetGpuFabricInfo", handle, ctypes.byref(fabric))
        return {
            "uncorrected": self.ask("DeviceGetTotalEccErrors", handle, _UNCORRECTED, _SINCE_RESET),
            "repair_pending": bool(remap_pending or self.ask("DeviceGetRetiredPagesPendingStatus", handle)),
            "remap_failed": bool(remap_failed),
            "fabric": [fabric.state, fabric.status] if fabric.state else None,
        }

    def memory(self, handle: Any) -> Any:
        return self.ask("DeviceGetMemoryInfo", handle, then=lambda memory: memory.total >> 20)

    def links(self, handle: Any) -> list[NvLink]:
        links: list[NvLink] = []
        for link in range(_MAX_LINKS):
            active = self.ask("DeviceGetNvLinkState", handle, link, then=bool)
            if active is not None:
                peer = self.ask("DeviceGetNvLinkRemoteDeviceType", handle, link, then=_LINK_PEERS.get)
                bus_id = self.ask("DeviceGetNvLinkRemotePciInfo", handle, link, then=lambda pci: pci.busId)
                address = bus_id and sysfs_address(bus_id)
                links.append({"link": link, "active": active, "peer": peer, "peer_bus_id": address})
        return links

    def mig(self, handle: Any) -> Mig | None:
        modes = self.ask("DeviceGetMigMode", handle)
        if modes is None:
            return None
        enabled, pending = map(bool, modes)
        slots = self.ask("DeviceGetMaxMigDeviceCount", handle) if enabled else 0
        handles = (self.ask("DeviceGetMigDeviceHandleByIndex", handle, slot) for slot in range(slots or 0))
        instances = [self.mig_instance(instance) for instance in handles if instance is not None]
        return {"enabled": enabled, "pending": pending, "instances": instances}

    def mig_instance(self, handle: Any) -> MigInstance:
        return {
            "uuid": self.ask("DeviceGetUUID", handle),
            "profile": self.ask("DeviceGetName", handle, then=lambda name: name.rpartition("MIG ")[2]),
            "memory_mib": self.memory(handle),
            "gpu_instance": self.ask("DeviceGetGpuInstanceId", handle),
            "compute_instance": self.ask("DeviceGetComputeInstanceId", handle),
        }
