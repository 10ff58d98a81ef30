"""Keeps the units that generate the CDI spec: NVIDIA's from toolkit 1.18 on, and ours before."""

from __future__ import annotations

import glob
import os
from typing import NamedTuple

from .._base import commands, files
from .._base.config_file import edit_text
from .._base.run import Run
from .._base.versions import Version
from .._system import systemd, units
from .._system.flag_text import flag_values, flags

VENDOR = systemd.Unit("nvidia-cdi-refresh.service")
OWN = systemd.Unit("gpufleet-cdi-refresh.service")
WATCHER = systemd.Unit("nvidia-cdi-refresh.path")
SPEC_PATH = "/var/run/cdi/nvidia.yaml"
_FIRST_WITH_VENDOR_UNIT = (1, 18)
_ENGINES = "docker.service containerd.service crio.service podman-restart.service"
_OWN_PATH = f"/etc/systemd/system/{OWN.name}"
_OWN_TEXT = f"""\
# Written by gpufleet for a toolkit older than 1.18, which has no such unit of its own.
[Unit]
Description=Generate the NVIDIA CDI spec
ConditionPathExists=!/lib/systemd/system/{VENDOR.name}
ConditionPathExists=!/etc/systemd/system/{VENDOR.name}
Before={_ENGINES}

[Service]
Type=oneshot
TimeoutStartSec=180
ExecStartPre=-nvidia-modprobe -u -c 0
ExecStart=nvidia-ctk cdi generate --output={SPEC_PATH}

[Install]
WantedBy=multi-user.target
"""
AT_BOOT = systemd.Unit("gpufleet-cdi-boot.service")
_AT_BOOT_TEXT = f"""\
# Written by gpufleet. NVIDIA's unit waits for no device file, and no engine waits for it.
[Unit]
Description=Have the NVIDIA CDI spec in place before containers start
After=gpufleet-nvidia-devices.service nvidia-persistenced.service
Before={_ENGINES}

[Service]
Type=oneshot
TimeoutStartSec=180
ExecCondition=sh -c 'test "$$(systemctl is-enabled {VENDOR.name})" = enabled'
ExecStart=-nvidia-modprobe -u -c 0
ExecStart=-systemctl reset-failed {VENDOR.name}
ExecStart=-systemctl restart --job-mode=ignore-dependencies {VENDOR.name}

[Install]
WantedBy=multi-user.target
"""
_DEBIANS_MODULE = "/nvidia-current-open.ko"
CONDITION_PATH = f"/etc/systemd/system/{VENDOR.name}.d/00-gpufleet.conf"
_CONDITION_TEXT = """\
# Written by gpufleet. NVIDIA's own condition does not know the name that Debian gives the open module.
[Service]
ExecCondition=
ExecCondition=grep -qE "/nvidia(-current|-current-open)?[.]ko" /lib/modules/%v/modules.dep
"""


class Output(NamedTuple):
    path: str
    is_partial: bool  # the site has limited it to some GPUs


def generator_of(toolkit: Version) -> systemd.Unit:
    return VENDOR if toolkit >= _FIRST_WITH_VENDOR_UNIT else OWN


def enabled_generator() -> systemd.Unit | None:
    """Give the unit that generates the spec, if it is enabled. Ours stands down once NVIDIA's is there."""
    unit = VENDOR if VENDOR.state().exists else OWN
    return unit if unit.state().enablement == "enabled" else None


def output_of(unit: systemd.Unit) -> Output:
    given = flags(systemd.command_line(unit), {})
    environment = systemd.environment(unit)
    path = [environment.get("NVIDIA_CTK_CDI_OUTPUT_FILE_PATH"), *flag_values(given, "output")][-1]
    devices = ",".join(flag_values(given, "device-id")) or environment.get("NVIDIA_CTK_CDI_GENERATE_DEVICE_IDS")
    return Output(path or SPEC_PATH, is_partial="all" not in (devices or "all").split(","))


def install(run: Run, unit: systemd.Unit, state: systemd.State, *, start: bool) -> None:
    if unit == OWN:
        edit_text(run, _OWN_PATH, lambda _: _OWN_TEXT)
        units.enable(run, unit, state)
        return
    update_own(run)
    if state.exists:  # in check mode it may not yet; the package enables both
        units.enable(run, unit, state)
        units.bring_up(run, WATCHER.name, start=start)
    at_boot = AT_BOOT.state()
    if not at_boot.enablement.startswith("masked"):
        edit_text(run, f"/etc/systemd/system/{AT_BOOT.name}", lambda _: _AT_BOOT_TEXT)
        units.enable(run, AT_BOOT, at_boot)
    if any(_DEBIANS_MODULE in files.peek(index) for index in glob.glob("/lib/modules/*/modules.dep")):
        edit_text(run, CONDITION_PATH, lambda _: _CONDITION_TEXT)


def update_own(run: Run) -> None:
    """Update our unit. It stays after an upgrade of the toolkit, for the way back, and must then leave the spec be."""
    if os.path.isfile(_OWN_PATH):
        edit_text(run, _OWN_PATH, lambda _: _OWN_TEXT)


def awaits_reload(run: Run) -> bool:
    """Say whether systemd still has the condition by which NVIDIA's unit skips itself."""
    is_written = CONDITION_PATH in run.written or os.path.exists(CONDITION_PATH)
    return is_written and CONDITION_PATH not in VENDOR.loaded_drop_ins()


def generate(unit: systemd.Unit) -> None:
    # The spec lists only the control devices that exist, and this one appears with the first use of CUDA.
    for argv in (["modprobe", "nvidia-uvm"], ["nvidia-modprobe", "-u", "-c", "0"]):
        commands.run(argv, timeout=180)
    # Toolkit 1.19.0 orders its unit after the end of the boot, which may be waiting for us.
    unit.require("restart", timeout=240, at_once=True)
    if unit == VENDOR and WATCHER.state().activity == "failed":  # with its service, while there was nothing to list
        WATCHER.control("start")
