"""The system that a role's module finds itself on, and the settings that all roles share."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from .._base import files
from .._base.errors import GpufleetError
from .._editors import key_value
from . import boot_loader, gpu_rules, hardware, kernel, machine_rules, platform_rules
from .machine_rules import Gpu, Machine
from .settings import SharedSettings
from .situation import Situation


class Platform(NamedTuple):
    system: platform_rules.Distribution
    architecture: str
    is_image: bool
    settings: SharedSettings
    situation: Situation
    os_release: Mapping[str, str]
    coming_kernels: Sequence[str] = ()  # of an image, until they are installed

    @property
    def pins(self) -> Mapping[str, Any]:
        """The versions in the manifest of a build that is being repeated."""
        return self.situation.image_pins

    @property
    def pinned_packages(self) -> Mapping[str, str]:
        return dict(self.pins.get("packages", {}))

    @property
    def asked_kernel(self) -> str:
        return str(self.pins.get("kernel") or self.settings.image_kernel)

    @property
    def lists_needs(self) -> bool:
        return self.situation.lists_needs

    def machine(self) -> Machine:
        if self.is_image:
            return self._declared_machine()
        devices = hardware.nvidia_devices()
        cards = [
            Gpu(gpu["device_id"], gpu["bus_id"], gpu["subsystem_id"], gpu["kernel_driver"])
            for gpu in gpu_rules.gpus(devices)
            if gpu["kernel_driver"] != "vfio-pci"
        ]
        fabric = ""
        if gpu_rules.nvswitches(devices):
            fabric = machine_rules.NVSWITCH
        elif hardware.fabric_bridges():
            fabric = machine_rules.NVLSM
        running = kernel.running()
        default, doubt = self.next_boot()
        return Machine(
            cards,
            running,
            fabric,
            secure_boot=bool(hardware.secure_boot()),
            on_azure=hardware.is_azure(),
            next_kernel=machine_rules.next_kernel(running, kernel.installed(), default, uses_apt=self.system.uses_apt),
            boot_doubt=doubt,
        )

    def declared_gpus(self) -> Sequence[Gpu]:
        return machine_rules.declared(self.settings.image_gpu, "", secure_boot=False).gpus

    def _declared_machine(self) -> Machine:
        present = list(dict.fromkeys([*kernel.installed(), *self.coming_kernels]))
        release = machine_rules.image_kernel(present, self.asked_kernel, uses_apt=self.system.uses_apt)
        wanted = (name for name in present if self.settings.image_all_kernels or kernel.has_headers(name))
        machine = machine_rules.declared(self.settings.image_gpu, release, secure_boot=self.settings.image_secure_boot)
        return machine._replace(other_kernels=[name for name in wanted if name != release])

    def next_boot(self, *, heeds_hold: bool = True) -> tuple[str | None, str]:
        """Return the kernel that boots next, or else why that is not known."""
        if stated := self.settings.next_kernel:
            known = {*kernel.installed(), kernel.running()}
            if stated not in known:
                raise GpufleetError(
                    f"gpufleet_next_kernel is {stated}, which is not installed. Name one of {', '.join(sorted(known))}."
                )
            return stated, ""
        try:
            return boot_loader.next_kernel(heeds_hold=heeds_hold), ""
        except GpufleetError as error:
            remedy = "Mend the boot loader, or name that kernel in gpufleet_next_kernel"
            return None, f"which kernel boots next is not known ({str(error).rstrip('.')}). {remedy}"


def enter(settings: SharedSettings, situation: Situation) -> Platform:
    os.environ.update(platform_rules.proxy_environment(settings.proxy, settings.no_proxy))
    architecture = os.uname().machine
    os_release = key_value.parse(files.read_text("/etc/os-release"))
    system = platform_rules.distribution(os_release, architecture)
    return Platform(system, architecture, os.path.exists(platform_rules.IMAGE_MARKER), settings, situation, os_release)
