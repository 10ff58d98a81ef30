"""Keeps the files and units by which the installed driver comes up, now and at each boot."""

from __future__ import annotations

import os
from collections.abc import Sequence

from .._base import commands, files
from .._base.config_file import edit_text, remove_text
from .._base.errors import GpufleetError
from .._base.run import Run
from .._system import hardware, kernel, systemd, units
from .._system.machine_rules import NVLSM, Machine
from .._system.own_names import DEVICES_UNIT
from . import grace
from .settings import DriverSettings

_RIVALS = ("nouveau", "nova_core", "NovaCore")
BLOCKLIST_PATH = "/etc/modprobe.d/gpufleet-block-nouveau.conf"
_BLOCKLIST = """\
# Written by gpufleet: these would take the GPUs before NVIDIA's module can.
blacklist nouveau
options nouveau modeset=0
blacklist nova_core
blacklist nova_drm
"""
_OPTIONS_PATH = "/etc/modprobe.d/zz-gpufleet-nvidia.conf"  # the last value of an option wins
_NVIDIAS_ROLES_PATH = "/etc/modprobe.d/nvidia.conf"
OPTIONS_AWAIT_BOOT = "/run/gpufleet/module-options-changed"
_COMPANIONS_PATH = "/etc/modules-load.d/gpufleet-nvidia.conf"
PEERMEM_PATH = "/etc/modules-load.d/gpufleet-peermem.conf"  # which gpu_fabric writes, and which goes with the driver
_COMPANION_REMEDIES = {
    "nvidia-peermem": "It needs NVIDIA's OFED, installed before the driver is built",
    "ib_umad": "Install the kernel's InfiniBand modules",
}
_DEVICES_PATH = f"/etc/systemd/system/{DEVICES_UNIT}"
_DEVICES_UNIT_TEXT = """\
# Written by gpufleet. The device files otherwise appear on first use, which is too late for containers.
[Unit]
Description=Create the NVIDIA device files
Before=nvidia-cdi-refresh.service gpufleet-cdi-refresh.service docker.service containerd.service crio.service
After=nvidia-persistenced.service

[Install]
WantedBy=multi-user.target

[Service]
Type=oneshot
RemainAfterExit=yes
TimeoutStartSec=180
ExecStart=-modprobe nvidia-uvm
ExecStart=-nvidia-modprobe -u -c 0
ExecStart=nvidia-smi -L
"""
_PERSISTENCE_MODE = "# Some packages start the daemon with the mode off.\nExecStart=-nvidia-smi -pm 1\n"
PERSISTENCE = "nvidia-persistenced.service"
FABRIC_MANAGER = "nvidia-fabricmanager.service"
IMEX = "nvidia-imex.service"
_START_ORDER = (PERSISTENCE, DEVICES_UNIT, FABRIC_MANAGER, IMEX)


def block_rivals(run: Run) -> None:
    edit_text(run, BLOCKLIST_PATH, lambda _: _BLOCKLIST)


def write_module_options(run: Run, settings: DriverSettings) -> list[str]:
    """Write the module's options, and list their file unless it is left to the site."""
    path = settings.module_file or _OPTIONS_PATH
    text = settings.module_params.rstrip("\r\n")
    if path != _OPTIONS_PATH and not text:
        return []
    if path == _OPTIONS_PATH and not os.path.exists(path) and files.peek(_NVIDIAS_ROLES_PATH) == text.strip():
        return []
    if text != files.read_text(path).rstrip("\r\n"):
        mark_options_changed(run)
        if text:
            edit_text(run, path, lambda _: f"{text}\n")
        else:
            remove_text(run, path)
    return [path]


def mark_options_changed(run: Run) -> None:
    if hardware.loaded_module() and not run.check_mode:
        files.make_directory(os.path.dirname(OPTIONS_AWAIT_BOOT))
        files.replace(OPTIONS_AWAIT_BOOT, b"")


def refresh_initramfs(
    run: Run, machine: Machine, settings: Sequence[str], *, is_image: bool, is_own: bool, installs: bool
) -> None:
    """Rebuild each that would load nouveau again, or the module in its old version or with its old options."""
    settings = [*settings, grace.PATH]
    has_changed = installs or any(path in run.written for path in settings)
    for release in machine.kernels:
        if not (image := kernel.initramfs(release)):
            continue
        # The times tell of a run that died before the rebuild.
        module = kernel.nvidia_module(release) if is_own else None
        parts = filter(os.path.exists, [*settings, OPTIONS_AWAIT_BOOT, module.path if module else ""])
        is_stale = has_changed or any(os.path.getmtime(part) > os.path.getmtime(image) for part in parts)
        if is_stale and run.act(f"rebuild the initramfs of kernel {release}"):
            kernel.rebuild_initramfs(release, image, for_any_host=is_image)


def rival(machine: Machine) -> str | None:
    return next((gpu.kernel_driver for gpu in machine.gpus if gpu.kernel_driver in _RIVALS), None)


def reboot_reason(run: Run, machine: Machine, version: str, option_files: Sequence[str]) -> str | None:
    if holder := rival(machine):
        return f"{holder} holds the GPUs; the driver and the CDI spec follow at boot"
    if not (loaded := hardware.loaded_module()):
        return None
    if loaded["version"] != version:
        return f"driver {version} is installed and {loaded['version']} is loaded, so no new job can use the GPUs"
    if os.path.exists(OPTIONS_AWAIT_BOOT) or any(path in run.written for path in option_files):
        return "the module's options have changed"
    return None


def load_module(run: Run, machine: Machine) -> None:
    if hardware.loaded_module() or not run.act("load the kernel module"):
        return
    result = commands.run(["modprobe", "nvidia"], timeout=180)
    if not result.ok:
        remedy = "See dmesg for the kernel's reason."
        if machine.secure_boot:
            remedy = "Secure Boot is on: see `modinfo -F signer nvidia` and `mokutil --list-enrolled`."
        raise GpufleetError(f"The driver is installed, but its module does not load: {result.tail()}. {remedy}")


def load_companions(run: Run, machine: Machine, *, peermem: bool, now: bool) -> None:
    names = ["ib_umad"] if machine.fabric == NVLSM else []
    if peermem:
        names.append("nvidia-peermem")
    if not names:
        remove_text(run, _COMPANIONS_PATH)
        return
    edit_text(run, _COMPANIONS_PATH, lambda _: "\n".join(["# Written by gpufleet.", *names]) + "\n")
    for name in names:
        if not now or kernel.is_loaded(name):
            continue
        result = None if run.check_mode else commands.run(["modprobe", name], timeout=180)
        if result and not result.ok:
            run.pending.append(
                f"loading {name}, which modprobe refuses: {result.tail(2)}. {_COMPANION_REMEDIES[name]}."
            )
        else:
            run.act(f"load {name}")


def bring_up_services(run: Run, others: Sequence[str], *, start: bool) -> None:
    text = _DEVICES_UNIT_TEXT + (_PERSISTENCE_MODE if PERSISTENCE in others else "")
    if files.peek(_DEVICES_PATH) != text.strip() and not systemd.Unit(DEVICES_UNIT).state().enablement.startswith(
        "masked"
    ):
        edit_text(run, _DEVICES_PATH, lambda _: text)
    for name in sorted([*others, DEVICES_UNIT], key=_START_ORDER.index):
        units.bring_up(run, name, start=start)


def take_down(run: Run) -> None:
    for name in reversed(_START_ORDER):
        units.take_down(run, name)
    for path in (_DEVICES_PATH, _COMPANIONS_PATH, PEERMEM_PATH, _OPTIONS_PATH, grace.PATH):
        remove_text(run, path)
