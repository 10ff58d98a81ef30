"""From the PCI bus to the driver's libraries."""

from __future__ import annotations

from .._base import versions
from .._base.errors import GpufleetError
from .._system.finding_rules import (
    ERROR,
    REBOOT,
    WARNING,
    Absent,
    Finding,
    Judgement,
    Seen,
    Unchecked,
    cards,
    is_passed_through,
    some,
)
from .._system.machine_rules import Gpu, Machine
from . import choice_rules as choice

IN_CONTAINER = Unchecked("the driver runs in a container, under /run/nvidia/driver")
_ROLE = "Run site.yml, or the role nvidia_driver"


def pci(seen: Seen) -> Judgement:
    bus, own = seen["bus"], cards(seen)
    if len(own) < seen["expected_gpus"]:
        yield Finding(
            "pci.missing",
            ERROR,
            f"{len(own)} of the {seen['expected_gpus']} expected GPUs are on the PCI bus",
            some(gpu["bus_id"] for gpu in own) or ["no device of vendor 10de that is a GPU, and the host's to use"],
            "Power-cycle the node and see `lspci -d 10de:`. In a cloud, check the machine type.",
        )
    elif not bus["gpus"]:
        yield Absent()
    if held := [gpu for gpu in own if gpu["kernel_driver"] not in (None, "nvidia")]:
        holder = held[0]["kernel_driver"]
        is_ready = bool(holder in bus["blocked_modules"] and bus["on_disk"])
        yield Finding(
            "pci.other_driver",
            ERROR,
            f"{holder} holds {len(held)} of {len(own)} GPUs",
            some(f"{gpu['bus_id']} is bound to {gpu['kernel_driver']}" for gpu in held),
            f"Reboot, as {holder} is blacklisted. If it comes back, rebuild the initramfs."
            if is_ready
            else f"Blacklist {holder}, rebuild the initramfs and reboot. site.yml does the first two.",
            REBOOT * is_ready,
        )
    if unused := [gpu["bus_id"] for gpu in bus["gpus"] if gpu not in own and not is_passed_through(gpu)]:
        summary, fix = "the driver leaves cards of another generation unused", "That is no fault for a display card."
        yield Finding("pci.unused", WARNING, summary, some(unused), fix)
    if passed := [gpu for gpu in bus["gpus"] if is_passed_through(gpu)]:
        yield Finding(
            "pci.passthrough",
            WARNING,
            f"{len(passed)} GPUs are set aside for virtual machines",
            some(f"{gpu['bus_id']} is bound to {gpu['kernel_driver']}" for gpu in passed),
            "If the host should have them, take their ids out of vfio-pci's options and reboot.",
        )


def module(seen: Seen) -> Judgement:
    bus = seen["bus"]
    present = bus["loaded"] or bus["on_disk"]
    if present and (misfit := _misfit(seen, present["version"], present["modules"])):
        yield misfit
    elif not present:
        yield _absent_module(seen)
    elif not bus["loaded"]:
        yield _unloaded_module(seen)
    elif bus["next_kernel"] and not bus["next_kernel_has_module"] and not bus["driver_in_container"]:
        yield Finding(
            "module.next_kernel",
            WARNING,
            f"the next boot starts kernel {bus['next_kernel']}, which has no NVIDIA module",
            [f"modinfo -k {bus['next_kernel']} nvidia finds none"],
            f"Before you reboot, install that kernel's headers and run `dkms autoinstall -k {bus['next_kernel']}`.",
        )


def _misfit(seen: Seen, version: str, modules: str) -> Finding | None:
    machine = Machine([Gpu(gpu["device_id"] or "0", gpu["bus_id"]) for gpu in cards(seen)], "")
    for name, flavour in (("wrong_branch", None), ("wrong_flavour", modules)):
        try:
            choice.check_fit(machine, versions.parse(version)[0], flavour)
        except GpufleetError as error:
            return Finding(
                f"module.{name}",
                ERROR,
                f"driver {version} with {modules} modules does not suit the GPUs",
                [str(error)],
                "Remove it with nvidia_driver_package_state: absent, then run site.yml, which chooses by the hardware.",
            )
    return None


def _absent_module(seen: Seen) -> Finding:
    bus = seen["bus"]
    kernel, others = bus["kernel"], bus["kernels_with_module"]
    if not (others or bus["library"] or bus["sources"]):
        return Finding(
            "module.not_installed", ERROR, "no NVIDIA driver is installed", ["no module or library"], _ROLE + "."
        )
    evidence = [f"there is one for {', '.join(others)}"] * bool(others)
    evidence += [f"the libraries are {bus['library']}"] * bool(bus["library"])
    evidence.append(f"the headers of {kernel} are {'installed' if bus['has_headers'] else 'missing'}")
    build = f"Install the headers of {kernel} and run `dkms autoinstall`; site.yml does both."
    return Finding(
        "module.not_built",
        ERROR,
        f"the running kernel {kernel} has no NVIDIA module",
        evidence,
        build if bus["sources"] else "Install the driver's module package for this kernel, or run its installer again.",
    )


def _unloaded_module(seen: Seen) -> Finding:
    bus = seen["bus"]
    on_disk, rejections = bus["on_disk"], (bus["log"] or {}).get("rejected", [])
    # The log names no module. It shows that signatures are enforced, and ours may be the one that it describes.
    logged = [line for line in rejections if ("unsigned" in line) != bool(on_disk["signer"])]
    if (logged or bus["secure_boot"]) and not bus["signer_is_trusted"]:
        signed = f"signed by {on_disk['signer']}" if on_disk["signer"] else "not signed"
        return Finding(
            "module.rejected",
            ERROR,
            "the kernel does not trust the module's signature",
            [f"Secure Boot is {'on' if bus['secure_boot'] else 'off'}", f"{on_disk['path']} is {signed}", *logged],
            "Enrol the key with `mokutil --import` (see nvidia_driver_signing_key), use the distribution's signed "
            "modules, or turn Secure Boot off.",
        )
    return Finding(
        "module.not_loaded",
        ERROR,
        f"driver {on_disk['version']} is installed, and not loaded",
        [f"{on_disk['path']} exists, and /proc/driver/nvidia/version does not"],
        "Run `modprobe nvidia`. If that fails, `dmesg` has the reason.",
    )


def libraries(seen: Seen) -> Judgement:
    bus = seen["bus"]
    loaded, library, on_disk = bus["loaded"]["version"], bus["library"], (bus["on_disk"] or {}).get("version")
    code = seen.get("nvml", {}).get("error_code")
    evidence = [f"loaded module {loaded}", f"module on disk {on_disk or 'none'}", f"libraries {library or 'not found'}"]
    if bus["driver_in_container"]:
        yield IN_CONTAINER
    elif library not in (None, loaded) or code == 18:
        cures = library == on_disk
        yield Finding(
            "versions.mismatch",
            ERROR,
            "the driver's libraries and its loaded module differ in version",
            evidence,
            "Reboot once the jobs have ended, and hold the packages (nvidia_driver_hold)."
            if cures
            else "A reboot will not help: install the module and the libraries at one version first.",
            REBOOT * cures,
        )
    elif code == 12:
        summary = "the module is loaded, and libnvidia-ml.so.1 is missing"
        yield Finding(
            "versions.no_library", ERROR, summary, evidence, f"Install the libraries of {loaded}, then `ldconfig`."
        )
    elif on_disk not in (None, loaded) or bus["options_await_boot"]:
        yield Finding(
            "versions.reboot_pending",
            WARNING,
            "the module on disk, or its options, are not those in use",
            evidence,
            "Reboot once the jobs have ended."
            if on_disk in (None, loaded)
            else "Before you reboot, install the module and the libraries at one version.",
        )
    elif not library and not seen.get("nvml", {}).get("nvml_version"):
        yield Unchecked("libnvidia-ml.so.1 is in no usual place")
