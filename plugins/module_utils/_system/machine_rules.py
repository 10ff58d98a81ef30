"""The machine that a driver is for: found on a node, or declared for an image."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from .._base import versions
from .._base.errors import GpufleetError
from . import gpu_rules, vgpu_rules

NVSWITCH, NVLSM = "nvswitch", "nvlsm"  # from B200 on, the switches are managed over InfiniBand and not on the PCI bus
_MODELS = {
    "k80": "102d",
    "m60": "13f2",
    "p100": "15f8",
    "v100": "1db1",
    "t4": "1eb8",
    "a100": "20b2",
    "a10": "2236",
    "l4": "27b8",
    "l40s": "26b9",
    "h100": "2330",
    "h200": "2335",
    "gh200": "2342",
    "gb200": "2941",
    "gb300": "31c2",
}
_SYSTEMS = {
    "dgx-1": ("1db1", ""),
    "dgx-2": ("1db8", NVSWITCH),
    "dgx-a100": (_MODELS["a100"], NVSWITCH),
    "dgx-h100": (_MODELS["h100"], NVSWITCH),
    "dgx-h200": (_MODELS["h200"], NVSWITCH),
    "hgx-a100": (_MODELS["a100"], NVSWITCH),
    "hgx-h100": (_MODELS["h100"], NVSWITCH),
    "hgx-h200": (_MODELS["h200"], NVSWITCH),
    "b200": ("2901", NVLSM),
    "b300": ("3182", NVLSM),
    "dgx-b200": ("2901", NVLSM),
    "dgx-b300": ("3182", NVLSM),
    "hgx-b200": ("2901", NVLSM),
    "hgx-b300": ("3182", NVLSM),
}
_MULTI_NODE_NVLINK = (_MODELS["gb200"], _MODELS["gb300"])

LATEST = "latest"  # as gpufleet_image_kernel: the newest that the repositories offer
GRACE_HOPPER = (_MODELS["gh200"], "2348")


class Gpu(NamedTuple):
    device_id: str
    place: str  # its bus id, or how it was declared
    subsystem_id: str = ""
    kernel_driver: str | None = None

    def __str__(self) -> str:
        return f"{gpu_rules.generation(self.device_id).title()} GPU {self.place}"


class Machine(NamedTuple):
    gpus: Sequence[Gpu]
    kernel: str
    fabric: str = ""
    secure_boot: bool = False
    on_azure: bool = False
    next_kernel: str = ""  # where the next boot starts another
    boot_doubt: str = ""  # why that is not known; `next_kernel` is then the newest, which is only worth building for
    other_kernels: Sequence[str] = ()  # of an image, which a node may boot too

    @property
    def kernels(self) -> list[str]:
        return [kernel for kernel in (*self.other_kernels, self.kernel, self.next_kernel) if kernel]

    @property
    def has_multi_node_nvlink(self) -> bool:
        return any(gpu.device_id in _MULTI_NODE_NVLINK for gpu in self.gpus)

    @property
    def has_grace(self) -> bool:
        return self.has_multi_node_nvlink or any(gpu.device_id in GRACE_HOPPER for gpu in self.gpus)

    @property
    def virtual_gpus(self) -> list[Gpu]:
        return [
            gpu
            for gpu in self.gpus
            if vgpu_rules.is_virtual(gpu.device_id, gpu.subsystem_id)
            or (self.on_azure and gpu.device_id in (_MODELS["m60"], _MODELS["a10"]))
        ]


def declared(model: str, kernel: str, *, secure_boot: bool) -> Machine:
    name = re.sub(r"[\s_]+", "-", model.strip().lower())
    by_id = re.fullmatch(r"10de:([0-9a-f]{4})", name)
    device_id, fabric = _SYSTEMS.get(name) or (by_id[1] if by_id else _MODELS.get(name, ""), "")
    if not device_id:
        raise GpufleetError(
            f"gpufleet_image_gpu is {repr(model) if model else 'not set'}, and an image has no hardware to ask. "
            f"Give one of {', '.join([*_MODELS, *_SYSTEMS])}, or a PCI id such as 10de:2330."
        )
    return Machine([Gpu(device_id, f"({name})")], kernel, fabric, secure_boot)


def image_kernel(installed: Sequence[str], asked: str, *, uses_apt: bool) -> str:
    if not installed:
        raise GpufleetError("The image has no kernel to build the driver for. Name one in gpufleet_image_kernel.")
    asked = "" if asked == LATEST else asked
    if asked and asked not in installed:
        raise GpufleetError(
            f"gpufleet_image_kernel is {asked}, but the image has {', '.join(installed)}. Name one of those."
        )
    return asked or _newest(installed, uses_apt=uses_apt)


def next_kernel(running: str, installed: Sequence[str], default: str | None, *, uses_apt: bool) -> str:
    """Choose `default`, or else the newest. Return nothing where that is the running one."""
    chosen = default or _newest(installed or [running], uses_apt=uses_apt)
    return chosen if chosen and chosen != running else ""


def _newest(kernels: Sequence[str], *, uses_apt: bool) -> str:
    if uses_apt:  # the flavour comes after the last dash, which dpkg would take for a revision
        return max(kernels, key=lambda kernel: versions.dpkg_order(f"{kernel}-0"))
    return max(kernels, key=versions.rpm_order)
