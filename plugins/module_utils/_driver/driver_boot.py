"""What makes the installed driver come up: now where it can, and at each boot."""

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
_BLOCKLIST_PATH = "/etc/modprobe.d/gpufleet-block-nouveau.conf"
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
_COMPANION_REMEDIES = {
    "nvidia-peermem": "It needs NVIDIA's OFED, installed before the driver is built",
    "ib_umad": "Install the kernel's InfiniBand modules",
}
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
PERSISTENCE, FABRIC_MANAGER, IMEX = (f"nvidia-{name}.service" for name in ("persistenced", "fabricmanager", "imex"))


def write_module_settings(run: Run, settings: DriverSettings, block_rivals: bool) -> list[str]:
    """Gives the files' paths."""
    if block_rivals:
        edit_text(run, _BLOCKLIST_PATH, lambda _: _BLOCKLIST)
    path, text = settings.module_file or _OPTIONS_PATH, settings.module_params.rstrip("\r\n")
    has_it = path == _OPTIONS_PATH and not os.path.exists(path) and files.peek(_NVIDIAS_ROLES_PATH) == text.strip()
    if has_it or (not text and path != _OPTIONS_PATH):
        return [_BLOCKLIST_PATH]
    if text != files.read_text(path).rstrip("\r\n"):
        if hardware.loaded_module() and not run.check_mode:
            files.make_directory(os.path.dirname(OPTIONS_AWAIT_BOOT))
            files.replace(OPTIONS_AWAIT_BOOT, b"")
        edit_text(run, path, lambda _: f"{text}\n") if text else remove_text(run, path)
    return [_BLOCKLIST_PATH, path]


def refresh_initramfs(
    run: Run, machine: Machine, settings: Sequence[str], is_image: bool, is_own: bool, installs: bool
) -> None:
    """An old one would load nouveau again, or the module in its old version or with its old options."""
    settings = [*settings, grace.PATH]
    has_changed = installs or any(path in run.written for path in settings)
    for release in machine.kernels:
        if not (image := kernel.initramfs(release)):
            continue
        # The times tell of a run that died before the rebuild.
        module = kernel.nvidia_module(release) if is_own else None
        parts = filter(os.path.exists, [*settings, module.path if module else ""])
        is_stale = has_changed or any(os.path.getmtime(part) > os.path.getmtime(image) for part in parts)
        if is_stale and run.act(f"rebuild the initramfs of kernel {release}"):
            kernel.rebuild_initramfs(release, image, for_any_host=is_image)


def rival(machine: Machine) -> str | None:
    return next((gpu.kernel_driver for gpu in machine.gpus if gpu.kernel_driver in _RIVALS), None)


def reboot_reason(run: Run, machine: Machine, version: str, settings: Sequence[str]) -> str | None:
    if holder := rival(machine):
        return f"{holder} holds the GPUs; the driver and the CDI spec follow at boot"
    if not (loaded := hardware.loaded_module()):
        return None
    if loaded["version"] != version:
        return f"driver {version} is installed and {loaded['version']} is loaded, so no new job can use the GPUs"
    if os.path.exists(OPTIONS_AWAIT_BOOT) or any(path in run.written for path in settings[1:]):
        return "the module's options have changed"
    return None


def load(run: Run, machine: Machine) -> None:
    if hardware.loaded_module() or not run.act("load the kernel module"):
        return
    result = commands.run(["modprobe", "nvidia"], timeout=180)
    if not result.ok:
        remedy = "See dmesg for the kernel's reason."
        if machine.secure_boot:
            remedy = "Secure Boot is on: see `modinfo -F signer nvidia` and `mokutil --list-enrolled`."
        raise GpufleetError(f"The driver is installed, but its module does not load: {result.tail()}. {remedy}")


def load_companions(run: Run, machine: Machine, peermem: bool, now: bool) -> None:
    names = ["ib_umad"] * (machine.fabric == NVLSM) + ["nvidia-peermem"] * peermem
    if not names:
        remove_text(run, _COMPANIONS_PATH)
        return
    edit_text(run, _COMPANIONS_PATH, lambda _: "".join(f"{line}\n" for line in ("# Written by gpufleet.", *names)))
    for name in names if now else []:
        if kernel.is_loaded(name):
            continue
        result = None if run.check_mode else commands.run(["modprobe", name], timeout=180)
        if result and not result.ok:
            run.pending.append(f"{name} does not load: {result.tail(2)}. {_COMPANION_REMEDIES[name]}.")
        else:
            run.act(f"load {name}")


def bring_up_services(run: Run, others: Sequence[str], start: bool) -> None:
    text = _DEVICES_UNIT_TEXT + _PERSISTENCE_MODE * (PERSISTENCE in others)
    if not systemd.Unit(DEVICES_UNIT).state().enablement.startswith("masked"):
        edit_text(run, f"/etc/systemd/system/{DEVICES_UNIT}", lambda _: text)
    for name in sorted([*others, DEVICES_UNIT], key=(PERSISTENCE, DEVICES_UNIT, FABRIC_MANAGER, IMEX).index):
        units.bring_up(run, name, start)


def take_down(run: Run) -> None:
    for name in (IMEX, FABRIC_MANAGER, DEVICES_UNIT, PERSISTENCE):
        units.take_down(run, name)
    for path in (f"/etc/systemd/system/{DEVICES_UNIT}", _COMPANIONS_PATH, _OPTIONS_PATH, grace.PATH):
        remove_text(run, path)
