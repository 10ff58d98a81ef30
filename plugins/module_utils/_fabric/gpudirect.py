"""Lets the adapters reach the GPUs' memory: by DMA-BUF, which needs nothing loaded, or by nvidia-peermem."""

from __future__ import annotations

import os

from .._base import commands, files, leftovers
from .._base.config_file import edit_text
from .._base.errors import GpufleetError
from .._base.run import Run
from .._driver.api import PEERMEM_PATH, choice_rules, dependents, refresh_initramfs, request_rules, secure_boot
from .._driver.settings import DriverSettings
from .._packages.package_session import session
from .._packages.packages import Packages
from .._system import hardware, kernel, rdma_direct_rules
from .._system.machine_rules import Machine
from .._system.platform import Platform
from . import doca, stack, survey
from .settings import FabricSettings
from .stack_rules import DOCA, FOREIGN

_PEERMEM, _FORERUNNER = rdma_direct_rules.PEER_MODULES
_PEER_INTERFACE = "symbol:ib_register_peer_memory_client"  # as depmod lists it. OFED has it, and Ubuntu's kernels
_NOT_FOUND = (
    "The driver's build does not find the stack's headers. Check that /usr/src/ofa_kernel has them, and build the "
    "driver again."
)


def ensure(run: Run, platform: Platform, settings: FabricSettings, driver: DriverSettings) -> None:
    """Run after the driver."""
    if platform.lists_needs:
        return
    wants_peermem = False
    if settings.gpudirect != "none" and survey.is_served(platform):
        with session(run, platform) as packages:
            wants_peermem = _choose(packages, settings, driver)
    if not wants_peermem:
        drop(run)


def drop(run: Run) -> None:
    """It stays loaded until the next boot, since jobs may be using it."""
    leftovers.of_file(
        run, leftovers.file_entry(run, PEERMEM_PATH), f"loading nvidia-peermem at boot, by {PEERMEM_PATH}"
    )


def _choose(packages: Packages, settings: FabricSettings, driver: DriverSettings) -> bool:
    """See to one of the two ways, and say whether it is that of nvidia-peermem."""
    run, platform = packages.run, packages.platform
    found, machine = survey.stack(platform, packages.installed), platform.machine()
    if (found and found.kind == FOREIGN) or hardware.driver_is_in_container():
        return False
    if not (modules := _drivers_modules(packages, machine, driver)):
        run.digest.notices.append("GPUDirect RDMA was not set up, since the driver has no module yet.")
        return settings.gpudirect != "dmabuf"
    obstacle = rdma_direct_rules.dma_buf_obstacle(modules, machine.kernel)
    if settings.gpudirect == "dmabuf" and obstacle:
        run.pending.append(
            f"setting up GPUDirect RDMA by DMA-BUF, since {obstacle}. Remove that cause, or set gpu_fabric_gpudirect "
            "to auto."
        )
    if settings.gpudirect == "dmabuf" or (settings.gpudirect == "auto" and not obstacle):
        return False
    if not platform.is_image and kernel.is_loaded(_FORERUNNER):  # the two do not work side by side
        run.digest.notices.append(f"GPUDirect RDMA goes by the site's {_FORERUNNER}, so nvidia-peermem is not loaded.")
        return False
    coming = "" if found else _previewed_stack(run, platform, settings)
    if not (coming or _has_peer_interface(machine.kernel)):
        run.pending.append(_neither_way(obstacle, machine.kernel, awaits_doca=not found and settings.stack == DOCA))
        return True
    _provide_peermem(packages, machine, driver, coming)
    return True


def _drivers_modules(packages: Packages, machine: Machine, driver: DriverSettings) -> str | None:
    """Say whether they are the open ones, or in a preview would be."""
    platform = packages.platform
    if module := kernel.nvidia_module(machine.kernel):
        return module.modules
    if not platform.is_image and (loaded := hardware.loaded_module()):
        return loaded["modules"]
    if packages.run.check_mode and "nvidia_driver" in platform.situation.progress.changed:
        return choice_rules.choose(platform.system, machine, request_rules.parse(driver, platform.system)).modules
    return None


def _has_peer_interface(release: str) -> bool:
    return f"{_PEER_INTERFACE} " in files.peek(f"/lib/modules/{release}/modules.symbols")


def _previewed_stack(run: Run, platform: Platform, settings: FabricSettings) -> str:
    """Name the stack that a real run would have installed by now, if that brings the interface."""
    is_previewed = run.check_mode and "gpu_fabric" not in platform.situation.progress.pending
    return settings.stack if is_previewed and (settings.stack == DOCA or platform.system.family == "ubuntu") else ""


def _neither_way(dma_buf_obstacle: str, release: str, *, awaits_doca: bool) -> str:
    causes = [f"DMA-BUF cannot work, since {dma_buf_obstacle}"] if dma_buf_obstacle else []
    causes.append(f"nvidia-peermem needs an OFED's modules, which kernel {release} does not have")
    remedy = "Install DOCA-OFED"
    if awaits_doca:
        remedy = "Run again once DOCA-OFED is installed"
    elif dma_buf_obstacle:
        remedy += ", make DMA-BUF work, or set gpu_fabric_gpudirect to none"
    else:
        remedy += ", or set gpu_fabric_gpudirect to auto"
    return (
        f"setting up GPUDirect RDMA, which spares a copy through the host's memory: {', and '.join(causes)}. {remedy}."
    )


def _provide_peermem(packages: Packages, machine: Machine, driver: DriverSettings, coming: str) -> None:
    run, platform = packages.run, packages.platform
    for release in machine.kernels:
        is_in_use = not platform.is_image and release == machine.kernel and kernel.is_loaded(_PEERMEM)
        if is_in_use and not (coming or doca.runs_kernels_own()):
            continue
        if not ((coming or _has_peer_interface(release)) and _came_before_stack(release, coming)):
            continue
        try:
            _rebuild(packages, machine._replace(kernel=release), driver, is_stack_coming=bool(coming))
        except GpufleetError as error:
            run.pending.append(
                f"rebuilding nvidia-peermem for kernel {release}, which was built before the RDMA stack. {error}"
            )
            if release == machine.kernel:
                return
    edit_text(run, PEERMEM_PATH, lambda _: "# Written by gpufleet.\nnvidia-peermem\n")
    is_driver_coming = run.check_mode and not kernel.nvidia_module(machine.kernel)
    awaits_boot = "reboot" in platform.situation.progress.cures and doca.runs_kernels_own()
    if not (platform.is_image or awaits_boot) and (hardware.loaded_module() or is_driver_coming):
        stack.load(run, _PEERMEM, "See dmesg")


def _came_before_stack(release: str, coming: str) -> bool:
    """Its nvidia-peermem is then an empty shell, or on Ubuntu one for the kernel's own modules and no OFED's."""
    if not (module := kernel.nvidia_module(release)):
        return False
    if not _is_built_against_stack(release):
        return True
    ofed = dependents.module_fields(doca.COMPAT, release).get("filename", "")
    is_older = coming == DOCA or (os.path.exists(ofed) and os.path.getmtime(module.path) < os.path.getmtime(ofed))
    return is_older and bool(_drivers_source(release, module))


def _drivers_source(release: str, module: kernel.Module) -> str | None:
    built = (one for one in dependents.dkms_sources() if (one.kernel, one.state) == (release, "installed"))
    return next((str(one) for one in built if one.name.startswith("nvidia") and one.version == module.version), None)


def _rebuild(packages: Packages, machine: Machine, driver: DriverSettings, *, is_stack_coming: bool) -> None:
    run, platform, release = packages.run, packages.platform, machine.kernel
    source = _source_to_rebuild(release, is_stack_coming=is_stack_coming)
    key, certificate = driver.signing_key, driver.signing_certificate
    other_way = "; or rebuild and sign the driver yourself"
    secure_boot.check(platform, "nvidia", key, certificate, enforced=machine.secure_boot, other_way=other_way)
    if key:
        secure_boot.use_key(run, key, certificate)
    if run.act(f"rebuild the driver for kernel {release}, so that nvidia-peermem has the RDMA stack"):
        with packages.keeping_no_secrets():
            for verb in ("build", "install"):  # the module on disk is replaced only after a good build
                commands.output(["dkms", verb, "--force", source, "-k", release], dependents.BUILD_SECONDS)
    only = machine._replace(next_kernel="", other_kernels=())
    refresh_initramfs(run, only, [], is_image=platform.is_image, is_own=False, installs=True)
    if not (run.check_mode or _is_built_against_stack(release)):
        raise GpufleetError(_NOT_FOUND)


def _source_to_rebuild(release: str, *, is_stack_coming: bool) -> str:
    module = kernel.nvidia_module(release)
    source = _drivers_source(release, module) if module else None
    if not (module and source and kernel.has_headers(release)):
        raise GpufleetError("DKMS lacks the driver's source or the kernel's headers. Install the driver again.")
    core = dependents.module_fields("ib_core", release).get("filename", "")
    if not is_stack_coming and os.path.exists(core) and os.path.getmtime(module.path) > files.changed_at(core):
        raise GpufleetError(_NOT_FOUND)  # so another build would end the same
    return source


def _is_built_against_stack(release: str) -> bool:
    return "ib_" in dependents.module_fields(_PEERMEM, release).get("depends", "")
