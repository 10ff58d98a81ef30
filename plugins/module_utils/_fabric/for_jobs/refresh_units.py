"""The units that run `gpufleet rdma-refresh`."""

from __future__ import annotations

import os

from ..._base import leftovers
from ..._base.config_file import edit_text
from ..._base.run import Run
from ..._system import node_tool, systemd, unit_leftovers, units
from ..._system.own_names import TOOL
from ..._system.platform import Platform
from .cdi import DEVICES
from .paths import NCCL_CONF, REFRESH_OPTIONS, REFRESH_UNIT, WATCH_UNIT

_TEXTS = {
    REFRESH_UNIT: f"""\
# Written by gpufleet.
[Unit]
Description=Tell containers and NCCL of the RDMA devices
After=openibd.service rdma-hw.target
Before=docker.service containerd.service crio.service podman-restart.service slurmd.service
PartOf={WATCH_UNIT}
StartLimitIntervalSec=0

[Service]
Type=oneshot
TimeoutStartSec=180
EnvironmentFile={REFRESH_OPTIONS}
ExecStart={TOOL} rdma-refresh $OPTIONS

[Install]
WantedBy=multi-user.target
""",
    WATCH_UNIT: f"""\
# Written by gpufleet.
[Unit]
Description=Watch for RDMA devices that come or go

[Path]
PathChanged={DEVICES}
PathChanged={NCCL_CONF}

[Install]
WantedBy=paths.target
""",
}


def set_options(run: Run, *, keeps_spec: bool, names_rails: bool) -> None:
    """Keep them in a file of their own, which systemd reads anew without a reload."""
    options = " ".join(["--cdi"] * keeps_spec + ["--nccl"] * names_rails)
    edit_text(run, REFRESH_OPTIONS, lambda _: f'# Written by gpufleet.\nOPTIONS="{options}"\n')


def install(run: Run, platform: Platform) -> None:
    node_tool.install(run, platform.situation.progress)
    for name in _TEXTS:
        if systemd.Unit(name).state().enablement.startswith("masked"):
            run.warnings.append(
                f"{name} is masked, so the CDI spec and nccl.conf follow the RDMA devices only when the role runs. "
                "Unmask that unit to keep them current."
            )
            return
        _write(run, name)
        units.bring_up(run, name, start=name == WATCH_UNIT and not platform.is_image)


def _write(run: Run, name: str) -> None:
    edit_text(run, f"/etc/systemd/system/{name}", lambda _: _TEXTS[name])


def drop(run: Run) -> None:
    unit_leftovers.of_own(run, (WATCH_UNIT, REFRESH_UNIT))
    service = f"/etc/systemd/system/{REFRESH_UNIT}"
    if not (run.prunes and os.path.isfile(service) and service not in run.written):  # one that the site has edited
        leftovers.of_file(run, leftovers.file_entry(run, REFRESH_OPTIONS))
