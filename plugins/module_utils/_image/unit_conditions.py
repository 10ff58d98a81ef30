"""Drop-ins by which an image's GPU units skip themselves on hardware that they cannot serve."""

from __future__ import annotations

from .._base.config_file import edit_text
from .._base.run import Run
from .._driver.api import FABRIC_MANAGER, IMEX, PERSISTENCE
from .._health.api import dcgm, units_text
from .._slurm.api import image
from .._system import gpu_rules, systemd
from .._system.own_names import DEVICES_UNIT, TOOL
from .._system.platform import Platform
from .._toolkit.api import cdi_units, device_links

_HEADING = "# Written by gpufleet. This image may boot on other hardware than it was built for.\n[Service]\n"
_NEEDING_GPUS = (
    PERSISTENCE,
    DEVICES_UNIT,
    IMEX,
    "nvidia-powerd.service",
    cdi_units.VENDOR.name,
    cdi_units.OWN.name,
    cdi_units.AT_BOOT.name,
    device_links.UNIT.name,
    *dcgm.UNITS,
    image.GRES_UNIT,
)


def ensure(run: Run, platform: Platform, first_boot_unit: str) -> None:
    texts = dict.fromkeys((*_NEEDING_GPUS, first_boot_unit), _condition("gpus"))
    texts[FABRIC_MANAGER] = _condition("fabric")
    texts[units_text.GATE] = _condition("driver")  # waiting would not help. Slurm's own gate drains the node
    generation = gpu_rules.generation(platform.declared_gpus()[0].device_id)
    texts[units_text.CONFIG] = (
        f"{_condition('gpus')}ExecStart=\n"
        f"ExecStart=sh -c '{TOOL} apply || ! {TOOL} has gpus --generation={generation}'\n"
    )
    for name, text in texts.items():
        if systemd.Unit(name).state().exists:
            _write(run, name, _HEADING + text)


def _condition(thing: str) -> str:
    """Word a condition under which only a plain no skips the unit, and not a tool that is missing."""
    return f"ExecCondition=sh -c '{TOOL} has {thing}; test $$? != 1'\n"


def _write(run: Run, unit: str, text: str) -> None:
    edit_text(run, f"/etc/systemd/system/{unit}.d/zz-gpufleet-hardware.conf", lambda _: text)
