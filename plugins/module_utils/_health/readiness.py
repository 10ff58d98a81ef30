"""Waiting until a job would get its GPUs."""

from __future__ import annotations

import importlib
import time
from collections.abc import Callable, Collection
from typing import Any

from .._base import commands
from .._base.errors import GpufleetError
from .._doctor.api import diagnosis, report_rules, report_text
from .._driver.api import driver_boot
from .._system import systemd
from .._system.own_names import DEVICES_UNIT
from .._toolkit.api import cdi_units, device_links

SECONDS = 900
_PAUSE, _RETRY, _REMINDER = 0.1, 10, 60
# Slurm comes after the gate, and apt's sources stop no job.
_CHECKS = tuple(name for name in diagnosis.STANDARD if name not in ("slurm", "sources"))
_BOOT_UNITS = (driver_boot.PERSISTENCE, DEVICES_UNIT, driver_boot.FABRIC_MANAGER, device_links.UNIT.name)
_NO_UVM = "cdi.no_uvm"
_LEFT_BY_A_LATE_DRIVER = ("module.not_loaded", "devices.missing", "devices.no_uvm", "fabric.down", "cdi.")


def wait(
    request: diagnosis.Request,
    timeout: float,
    say: Callable[[str], None],
    catch_up: bool,
    checks: Collection[str] = _CHECKS,
) -> dict[str, Any]:
    """The doctor's last report, which is usable unless the time has run out."""
    if timeout < 0:
        raise GpufleetError("The time limit must be at least 0.")
    importlib.import_module("pynvml")  # once, and not in each round's process
    request, start = request._replace(gpus=max(request.gpus, 1)), time.monotonic()
    awaited, said_at, next_try = "", start, dict[str, float]()
    while True:
        left = start + timeout - time.monotonic()
        # Near the end a probe gets less time, but never so little that a sound node would seem hung.
        found = diagnosis.diagnose(request._replace(timeout=min(request.timeout, max(left, 5))), checks, is_poll=True)
        now, errors = time.monotonic(), report_rules.errors(found)
        # Only a warning while no engine is installed. NVIDIA's unit leaves it so if it is the first to meet the driver.
        if catch_up and not errors and _NO_UVM not in next_try and any(f["id"] == _NO_UVM for f in found["findings"]):
            _catch_up(_NO_UVM, start + timeout)
            next_try[_NO_UVM] = time.monotonic() + _RETRY
            continue
        if not errors or now - start >= timeout:
            return {**found, "waited": round(now - start, 1)}
        if (headline := report_text.headline(errors[0])) != awaited or now - said_at >= _REMINDER:
            awaited, said_at = headline, now
            say(f"Waiting, {now - start:.0f} of {timeout:g} s: {headline}")
        if catch_up and (fault := errors[0]["id"]).startswith(_LEFT_BY_A_LATE_DRIVER) and now >= next_try.get(fault, 0):
            _catch_up(fault, start + timeout)
            next_try[fault] = time.monotonic() + _RETRY  # the driver's install may have been under way
        else:
            time.sleep(_PAUSE)


def has_no_gpus(request: diagnosis.Request) -> bool:
    found = diagnosis.diagnose(request, ["pci"])
    return not (found["usable"] or report_rules.errors(found))


def _catch_up(fault: str, deadline: float) -> None:
    """Does what the boot would have done, had the driver been there in time."""

    def left() -> float:
        return max(1, min(180, deadline - time.monotonic()))

    if fault.startswith(("module.", "devices.")):
        for argv in (["nvidia-smi", "-L"], ["modprobe", "nvidia-uvm"], ["nvidia-modprobe", "-u", "-c", "0"]):
            commands.run(argv, left())
    for unit in map(systemd.Unit, _BOOT_UNITS):
        if (state := unit.state()).enablement == "enabled" and state.activity == "failed":
            unit.control("start", left())
    generator = cdi_units.enabled_generator()
    if generator and (fault.startswith("cdi.") or generator.state().activity == "failed"):
        # Toolkit 1.19.0 orders its unit after the end of the boot, which is waiting for the gate.
        generator.control("start", left(), at_once=True)


def outcome(found: dict[str, Any]) -> str:
    if errors := report_rules.errors(found):
        return "\n".join([f"NOT READY after {found['waited']:g} s.", *report_text.explained(errors[0])])
    unchecked = (f"Not checked ({entry['check']}): {entry['reason']}" for entry in found["unchecked"])
    return "\n".join([*unchecked, f"Ready after {found['waited']:g} s, with {len(found['gpus'])} GPUs."])
