"""Looking at the GPUs and their driver. Nothing here loads a module or creates a device file."""

from __future__ import annotations

import glob
import os
from contextlib import suppress
from typing import Any

from .._base import commands, files, versions
from .._base.errors import GpufleetError
from .._system import boot_loader, engine_programs, gpu_rules, gpu_state, hardware, kernel, processes, systemd
from . import kernel_log_text
from .driver_boot import FABRIC_MANAGER, OPTIONS_AWAIT_BOOT

_FIRST_WITH_BRIDGES = ("blackwell", "rubin")


def bus() -> dict[str, Any]:
    devices = hardware.nvidia_devices()
    found = [{**gpu, **hardware.drivers_view(gpu["bus_id"])} for gpu in gpu_rules.gpus(devices, [])]
    seen: dict[str, Any] = {"gpus": found, "nvswitches": gpu_rules.nvswitches(devices), "kernel": kernel.running()}
    if not found:
        return seen
    log = commands.run(["dmesg"])
    return {
        **seen,
        **_modules(),
        "device_files": hardware.device_numbers(),
        "uvm_major": hardware.registered_major("nvidia-uvm"),
        "uvm_is_loaded": kernel.is_loaded("nvidia-uvm"),
        "library": kernel.library_in_use(),
        "driver_in_container": hardware.driver_is_in_container(),
        "options_await_boot": os.path.exists(OPTIONS_AWAIT_BOOT),
        "declared_mig": _declared_mig(),
        "log": kernel_log_text.parse(log.stdout) if log.ok else None,
    }


def _declared_mig() -> list[Any]:
    with suppress(GpufleetError):  # the boot's unit says what is wrong with the file
        return list(gpu_state.load()["mig"])
    return []


def _modules() -> dict[str, Any]:
    running, installed, loaded = kernel.running(), kernel.installed(), hardware.loaded_module()
    on_disk, others = kernel.nvidia_module(running), [name for name in installed if name != running]
    following = ""
    with suppress(GpufleetError):  # it is only for a warning
        following = chosen if (chosen := boot_loader.next_kernel()) != running else ""
    secure_boot = hardware.secure_boot()
    return {
        "loaded": loaded,
        "on_disk": on_disk and on_disk._asdict(),
        "kernels_with_module": [] if on_disk or loaded else [name for name in others if kernel.nvidia_module(name)],
        "next_kernel": following,
        "next_kernel_has_module": bool(following and kernel.nvidia_module(following)),
        "has_headers": kernel.has_headers(running),
        "sources": glob.glob("/usr/src/nvidia*-[0-9]*"),
        "blocked_modules": kernel.blacklisted(),
        "secure_boot": secure_boot,
        "signer_is_trusted": bool(on_disk and on_disk.signer and _is_trusted(on_disk.signer)),
    }


def _is_trusted(signer: str) -> bool:
    """A distribution's key is built into its kernel, and only root sees those."""
    return hardware.is_enrolled(signer.encode()) or signer in files.peek("/proc/keys") or os.geteuid() != 0


def fabric(seen: dict[str, Any]) -> dict[str, Any]:
    count, has_bridge = len(seen["nvswitches"]), bool(hardware.fabric_bridges())
    kind = f"{count} NVSwitches" if count else "NVLink bridges" * has_bridge
    could_have = any(gpu["generation"] in _FIRST_WITH_BRIDGES for gpu in seen["gpus"])
    if not kind:
        return {"hardware": "", "is_unknown": could_have and os.geteuid() != 0, "runs": False}
    program, state = commands.which("nv-fabricmanager"), systemd.Unit(FABRIC_MANAGER).state()
    version = engine_programs.version_of(program) if program else None
    return {
        "hardware": kind,
        "is_installed": bool(program or state.exists),
        "version": version if versions.parse(version)[:1] >= (400,) else None,  # else it is not the driver's number
        "activity": state.activity,
        "runs": state.active or (state.activity != "activating" and bool(processes.called("nv-fabricmanage"))),
    }
