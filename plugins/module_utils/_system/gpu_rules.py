"""What PCI ids mean, and how the sources of GPU facts combine."""

from __future__ import annotations

from collections.abc import Sequence

from .fact_types import GpuFacts, NvmlAnswer, NvmlGpu, PciDevice

_GENERATIONS = {
    "kepler": ((0x0FA0, 0x103F), (0x1180, 0x11FF), (0x1280, 0x130B)),
    "maxwell": ((0x1340, 0x1436), (0x1613, 0x1676), (0x174D, 0x17FD)),
    "pascal": ((0x15C2, 0x15FF), (0x1725, 0x172F), (0x1B00, 0x1D56)),
    "volta": ((0x1D81, 0x1DF6),),
    "turing": ((0x1E02, 0x1FF9), (0x2182, 0x21D1)),
    "ampere": ((0x2080, 0x20FF), (0x2200, 0x223F), (0x2414, 0x25FB)),
    "hopper": ((0x2302, 0x23F0),),
    "ada": ((0x2681, 0x28F8),),
    "blackwell": ((0x2900, 0x2F58), (0x3180, 0x3340)),
    "rubin": ((0x3000, 0x30C0),),
}
_GPU_CLASSES = ("0300", "0302")
_BRIDGE_CLASS = "0680"
_NVSWITCH_IDS = ("1ac2", "1af1", "22a3")
_NVML_STATES = {9: "not_loaded", 12: "library_missing", 18: "version_mismatch"}


def generation(device_id: str) -> str:
    number = int(device_id or "0", 16)
    for name, spans in _GENERATIONS.items():
        if any(first <= number <= last for first, last in spans):
            return name
    return "unknown"


def gpus(devices: Sequence[PciDevice], answered: Sequence[NvmlGpu] = ()) -> list[GpuFacts]:
    """List each GPU on the bus, with what NVML said of it."""
    by_address = {gpu["bus_id"]: gpu for gpu in answered}
    # Audio functions and bridges share the GPUs' id ranges, so the class decides.
    cards = (device for device in devices if device["pci_class"].startswith(_GPU_CLASSES))
    return [_gpu_facts(card, by_address.get(card["bus_id"])) for card in cards]


def _gpu_facts(card: PciDevice, answer: NvmlGpu | None) -> GpuFacts:
    from_bus: GpuFacts = {
        "bus_id": card["bus_id"],
        "device_id": card["device_id"],
        "subsystem_id": card["subsystem_id"],
        "numa_node": card["numa_node"],
        "kernel_driver": card["kernel_driver"],
        "generation": generation(card["device_id"]),
        "responding": answer is not None,
        "index": None,
        "model": None,
        "uuid": None,
        "minor": None,
        "memory_mib": None,
        "compute_mode": None,
        "persistence_mode": None,
        "vbios_version": None,
        "mig": None,
        "nvlinks": [],
    }
    return {**from_bus, **answer} if answer else from_bus


def nvswitches(devices: Sequence[PciDevice]) -> list[str]:
    bridges = (device for device in devices if device["pci_class"].startswith(_BRIDGE_CLASS))
    return [bridge["bus_id"] for bridge in bridges if bridge["device_id"] in _NVSWITCH_IDS]


def driver_state(answer: NvmlAnswer, gpu_count: int) -> tuple[str, str | None]:
    """Tell the state of a loaded driver, and what is wrong with it, from NVML's answer."""
    if "error" in answer:
        return _NVML_STATES.get(answer.get("error_code", 0), "error"), answer["error"]
    if len(answer["gpus"]) < gpu_count:
        return "degraded", "; ".join([f"{len(answer['gpus'])} of {gpu_count} GPUs answer", *answer["gpu_errors"]])
    return "ready", None
