"""The doctor's checks from the PCI bus to the driver's libraries. Nothing here loads a module or makes a device."""

from __future__ import annotations

import glob
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from .._base import commands, files, versions
from .._base.errors import GpufleetError
from .._system import boot_loader, gpu_rules, gpu_state, hardware, kernel
from .._system.check_rules import ERROR, REBOOT, WARNING, Absent, Check, Finding, Judgement, Probe, Unchecked, some
from .._system.machine_rules import Gpu, Machine
from .._system.seen_rules import Bus, Card, Module, Seen
from . import choice_rules, kernel_log_text
from .boot import OPTIONS_AWAIT_BOOT

IN_CONTAINER = Unchecked("the driver runs in a container, under /run/nvidia/driver")
_NVML_LIBRARY_MISSING, _NVML_VERSION_MISMATCH = 12, 18


def _look_at_bus(seen: Seen) -> Bus:
    devices = hardware.nvidia_devices()
    running = kernel.running()
    bus = Bus([_card(gpu) for gpu in gpu_rules.gpus(devices)], gpu_rules.nvswitches(devices), running)
    if not bus.gpus:
        return bus
    log = commands.run(["dmesg"])
    loaded = hardware.loaded_module()
    on_disk = kernel.nvidia_module(running)
    others = [] if on_disk or loaded else [name for name in kernel.installed() if name != running]
    return bus._replace(
        loaded=Module(loaded["version"] or "", loaded["modules"]) if loaded else None,
        on_disk=Module(*on_disk) if on_disk else None,
        library=kernel.library_in_use(),
        kernels_with_module=[name for name in others if kernel.nvidia_module(name)],
        next_kernel_without_module=_next_kernel_without_module(running),
        has_headers=kernel.has_headers(running),
        has_sources=bool(glob.glob("/usr/src/nvidia*-[0-9]*")),
        blocked_modules=kernel.blacklisted(),
        secure_boot=hardware.secure_boot(),
        signer_is_trusted=bool(on_disk and on_disk.signer and _is_trusted(on_disk.signer)),
        options_await_boot=os.path.exists(OPTIONS_AWAIT_BOOT),
        driver_in_container=hardware.driver_is_in_container(),
        device_files=hardware.device_numbers(),
        uvm_major=hardware.registered_major("nvidia-uvm"),
        uvm_is_loaded=kernel.is_loaded("nvidia-uvm"),
        declared_mig=_declared_mig(),
        log=kernel_log_text.parse(log.stdout) if log.ok else None,
    )


def _card(gpu: Mapping[str, Any]) -> Card:
    known = {**gpu, **hardware.drivers_view(gpu["bus_id"])}
    return Card(**{name: known[name] for name in Card._fields})


def _declared_mig() -> list[Any]:
    with suppress(GpufleetError):  # the boot's unit says what is wrong with the file
        return list(gpu_state.load()["mig"])
    return []


def _next_kernel_without_module(running: str) -> str:
    try:
        following = boot_loader.next_kernel()
    except GpufleetError:  # it is only for a warning
        return ""
    return following if following and following != running and not kernel.nvidia_module(following) else ""


def _is_trusted(signer: str) -> bool:
    # A distribution's key is built into its kernel, and only root sees those.
    return hardware.is_enrolled(signer.encode()) or signer in files.peek("/proc/keys") or os.geteuid() != 0


def _judge_pci(seen: Seen) -> Judgement:
    bus, own = seen[Bus], seen.cards
    if len(own) < seen.request.gpus:
        yield Finding(
            "pci.missing",
            ERROR,
            f"{len(own)} of the {seen.request.gpus} expected GPUs are on the PCI bus",
            some(gpu.bus_id for gpu in own) or ["the bus has no NVIDIA GPU that the host may use"],
            "If the node should have fewer, correct gpufleet_expected_gpus (--gpus). Otherwise power-cycle it, and see "
            "`lspci -d 10de:`. In a cloud, check the machine type.",
        )
    elif not bus.gpus:
        yield Absent()
    if held := [gpu for gpu in own if gpu.kernel_driver not in (None, "nvidia")]:
        holder = held[0].kernel_driver
        summary = f"{holder} holds {len(held)} of {len(own)} GPUs"
        if holder in bus.blocked_modules and bus.on_disk:
            fix = f"Reboot, as {holder} is blacklisted. If it comes back, rebuild the initramfs."
            yield Finding("pci.other_driver", ERROR, summary, _bindings(held), fix, cured_by=REBOOT)
        else:
            fix = f"Blacklist {holder}, rebuild the initramfs and reboot. For nouveau, site.yml does the first two."
            yield Finding("pci.other_driver", ERROR, summary, _bindings(held), fix)
    if unused := [gpu.bus_id for gpu in bus.gpus if gpu not in own and not gpu.is_passed_through]:
        summary = "the driver leaves cards of another generation unused"
        yield Finding("pci.unused", WARNING, summary, some(unused), "If they are display cards, nothing needs doing.")
    if passed := [gpu for gpu in bus.gpus if gpu.is_passed_through]:
        summary = f"{len(passed)} GPUs are set aside for virtual machines"
        fix = "If the host should have them, take their ids out of vfio-pci's options and reboot."
        yield Finding("pci.passthrough", WARNING, summary, _bindings(passed), fix)


def _bindings(gpus: list[Card]) -> list[str]:
    return some(f"{gpu.bus_id} is bound to {gpu.kernel_driver}" for gpu in gpus)


def _judge_module(seen: Seen) -> Judgement:
    bus = seen[Bus]
    present = bus.loaded or bus.on_disk
    if not present:
        yield _absent_module(bus)
    elif misfit := _misfit(seen.cards, present):
        yield misfit
    elif not bus.loaded:
        yield _unloaded_module(bus, present)
    elif (following := bus.next_kernel_without_module) and not bus.driver_in_container:
        summary = f"the next boot starts kernel {following}, which has no NVIDIA module"
        fix = f"Before you reboot, install that kernel's headers and run `dkms autoinstall -k {following}`."
        yield Finding("module.next_kernel", WARNING, summary, [f"modinfo -k {following} nvidia finds none"], fix)


def _misfit(cards: list[Card], module: Module) -> Finding | None:
    machine = Machine([Gpu(gpu.device_id or "0", gpu.bus_id) for gpu in cards], "")
    summary = f"driver {module.version} with {module.modules} modules does not suit the GPUs"
    fix = (
        "Remove the driver with nvidia_driver_package_state: absent. Then unset that variable and run site.yml, "
        "which chooses a driver by the hardware."
    )
    for fault, flavour in (("module.wrong_branch", None), ("module.wrong_flavour", module.modules)):
        try:
            choice_rules.check_fit(machine, versions.parse(module.version)[0], flavour)
        except GpufleetError as error:
            return Finding(fault, ERROR, summary, [str(error)], fix)
    return None


def _absent_module(bus: Bus) -> Finding:
    if not (bus.kernels_with_module or bus.library or bus.has_sources):
        fix = "Run site.yml, or the role nvidia_driver."
        return Finding(
            "module.not_installed",
            ERROR,
            "no NVIDIA driver is installed",
            ["neither a module nor a library was found"],
            fix,
        )
    evidence = []
    if bus.kernels_with_module:
        evidence.append(f"there is a module for {', '.join(bus.kernels_with_module)}")
    if bus.library:
        evidence.append(f"the libraries are {bus.library}")
    evidence.append(f"the headers of {bus.kernel} are {'installed' if bus.has_headers else 'missing'}")
    if bus.has_sources:
        fix = f"Install the headers of {bus.kernel} and run `dkms autoinstall`; site.yml does both."
    else:
        fix = "Install the driver's module package for this kernel, or run its installer again."
    return Finding("module.not_built", ERROR, f"the running kernel {bus.kernel} has no NVIDIA module", evidence, fix)


def _unloaded_module(bus: Bus, on_disk: Module) -> Finding:
    # The log names no module. It shows that signatures are enforced, and ours may be the one that it describes.
    rejections = bus.log.rejected if bus.log else []
    logged = [line for line in rejections if ("unsigned" in line) != bool(on_disk.signer)]
    if (logged or bus.secure_boot) and not bus.signer_is_trusted:
        signed = f"signed by {on_disk.signer}" if on_disk.signer else "not signed"
        return Finding(
            "module.rejected",
            ERROR,
            "the kernel does not trust the module's signature",
            [f"Secure Boot is {'on' if bus.secure_boot else 'off'}", f"{on_disk.path} is {signed}", *logged],
            "Enrol the key with `mokutil --import` (see nvidia_driver_signing_key), use the distribution's signed "
            "modules, or turn Secure Boot off.",
        )
    summary = f"driver {on_disk.version} is installed, and not loaded"
    evidence = [f"{on_disk.path} exists, and /proc/driver/nvidia/version does not"]
    fix = "Run `modprobe nvidia`. If that fails, `dmesg` has the reason."
    return Finding("module.not_loaded", ERROR, summary, evidence, fix)


def _judge_versions(seen: Seen) -> Judgement:
    bus = seen[Bus]
    library = bus.library
    loaded = bus.loaded.version if bus.loaded else None
    on_disk = bus.on_disk.version if bus.on_disk else None
    evidence = [f"loaded module {loaded}", f"module on disk {on_disk or 'none'}", f"libraries {library or 'not found'}"]
    if bus.driver_in_container:
        yield IN_CONTAINER
    elif library not in (None, loaded) or seen.nvml.error_code == _NVML_VERSION_MISMATCH:
        summary = "the driver's libraries and its loaded module differ in version"
        if library == on_disk:
            fix = "Reboot once the jobs have ended. To prevent this, let site.yml hold the driver (nvidia_driver_hold)."
            yield Finding("versions.mismatch", ERROR, summary, evidence, fix, cured_by=REBOOT)
        else:
            fix = "A reboot will not help: install the module and the libraries at one version first."
            yield Finding("versions.mismatch", ERROR, summary, evidence, fix)
    elif seen.nvml.error_code == _NVML_LIBRARY_MISSING:
        summary = "the module is loaded, and libnvidia-ml.so.1 is missing"
        fix = f"Install the libraries of driver {loaded}, and run `ldconfig`."
        yield Finding("versions.no_library", ERROR, summary, evidence, fix)
    elif on_disk not in (None, loaded) or bus.options_await_boot:
        summary = "the next boot loads another version of the module, or other options"
        fix = "Before you reboot, install the module and the libraries at one version."
        if on_disk in (None, loaded):
            fix = "Reboot once the jobs have ended."
        yield Finding("versions.reboot_pending", WARNING, summary, evidence, fix)
    elif not library and not seen.nvml.nvml_version:
        yield Unchecked("the libraries' version, since libnvidia-ml.so.1 is in no usual place")


BUS = Probe(_look_at_bus, Bus, "reading /sys, /proc, /dev and the kernel's modules")
CHECKS = (
    Check(
        "pci",
        _judge_pci,
        faults="missing other_driver passthrough unused".split(),
        probes=[BUS],
        if_unreadable=ERROR,  # since nothing then shows a GPU to be there
        needs_gpus=False,
        ends_poll=True,
        is_excusable=False,
        is_of_driver=True,
        precedes_gpu_settings=True,
        follows_mig_change=True,
    ),
    Check(
        "module",
        _judge_module,
        faults="not_installed not_built not_loaded rejected wrong_branch wrong_flavour next_kernel".split(),
        causes=["pci"],
        left_by_late_driver=["not_loaded"],
        ends_poll=True,
        is_excusable=False,
        is_of_driver=True,
        precedes_gpu_settings=True,
        follows_mig_change=True,
    ),
    Check(
        "versions",
        _judge_versions,
        faults=["mismatch", "no_library", "reboot_pending"],
        causes=["module"],
        blocks_if_ignored=["mismatch", "no_library"],
        ends_poll=True,
        is_excusable=False,
        is_of_driver=True,
        precedes_gpu_settings=True,
    ),
)
