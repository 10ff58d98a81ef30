"""Links devices under /dev/char. Older runc tells systemd only of those with a link; a reload takes the others."""

from __future__ import annotations

import glob
import os

from .._base.config_file import edit_text
from .._base.run import Run
from .._base.versions import Version
from .._system import systemd, units
from .._system.fact_types import Facts

_FIRST_WITH_COMMAND = (1, 12)
UNIT = systemd.Unit("gpufleet-device-links.service")
_UNIT_TEXT = """\
# Written by gpufleet. Without these links, `systemctl daemon-reload` can take GPUs from running containers.
[Unit]
Description=Link the NVIDIA device files under /dev/char
After=gpufleet-nvidia-devices.service nvidia-persistenced.service
Before=docker.service containerd.service crio.service

[Service]
Type=oneshot
TimeoutStartSec=180
ExecStartPre=-nvidia-modprobe -u -c 0
ExecStart=nvidia-ctk system create-dev-char-symlinks --create-all

[Install]
WantedBy=multi-user.target
"""


def ensure(run: Run, toolkit: Version, facts: Facts) -> None:
    state = UNIT.state()
    if toolkit < _FIRST_WITH_COMMAND or state.enablement.startswith("masked"):
        return
    edit_text(run, f"/etc/systemd/system/{UNIT.name}", lambda _: _UNIT_TEXT)
    units.enable(run, UNIT, state)
    driver_coming = run.check_mode and facts["gpus"] and not any(gpu["kernel_driver"] for gpu in facts["gpus"])
    devices = [path for name in ("[0-9]*", "ctl", "-uvm") for path in glob.glob(f"/dev/nvidia{name}")]
    lacking = facts["state"] in ("ready", "degraded") and not all(map(is_linked, devices))
    if (driver_coming or lacking) and run.act("link the device files under /dev/char"):
        UNIT.require("restart", timeout=240)


def is_linked(path: str) -> bool:
    device = os.stat(path).st_rdev
    return os.path.exists(f"/dev/char/{os.major(device)}:{os.minor(device)}")
