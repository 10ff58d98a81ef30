"""Waiting until a job would get its GPUs."""

from __future__ import annotations

import importlib
import time
from collections.abc import Callable, Collection

from .._base import commands
from .._base.errors import GpufleetError
from .._doctor.api import Report, catalogue, diagnosis, report_rules, report_text
from .._driver.api import FABRIC_MANAGER, PERSISTENCE
from .._system import systemd
from .._system.own_names import DEVICES_UNIT
from .._toolkit.api import cdi_units, device_links

SECONDS = 900
_PAUSE, _RETRY, _REMINDER = 0.1, 10, 60
_BOOT_UNITS = (PERSISTENCE, DEVICES_UNIT, FABRIC_MANAGER, device_links.UNIT.name)
_NO_UVM = "cdi.no_uvm"


def wait(
    request: diagnosis.Request,
    timeout: float,
    say: Callable[[str], None],
    *,
    catch_up: bool,
    checks: Collection[str] = catalogue.AT_THE_GATE,
) -> Report:
    """Ask the doctor until there is no error or the time has run out, and give the last report."""
    if timeout < 0:
        raise GpufleetError("The time limit must be at least 0.")
    importlib.import_module("pynvml")  # once, and not in each round's process
    request = request._replace(gpus=max(request.gpus, 1))
    start = said_at = time.monotonic()
    deadline = start + timeout
    awaited = ""
    next_try: dict[str, float] = {}
    while True:
        # Near the end a probe gets less time, but never so little that a sound node would seem hung.
        probe_seconds = min(request.timeout, max(deadline - time.monotonic(), 5))
        found = diagnosis.diagnose(request._replace(timeout=probe_seconds), checks, is_poll=True)
        errors = report_rules.errors(found)
        now = time.monotonic()
        # Only a warning while no engine is installed. NVIDIA's unit leaves it so if it is the first to meet the driver.
        if catch_up and not errors and _NO_UVM not in next_try and any(f["id"] == _NO_UVM for f in found["findings"]):
            _catch_up(_NO_UVM, deadline)
            next_try[_NO_UVM] = time.monotonic() + _RETRY
            continue
        if not errors or now >= deadline:
            found["waited"] = round(now - start, 1)
            return found
        fault, headline = errors[0]["id"], report_text.headline(errors[0])
        if headline != awaited or now - said_at >= _REMINDER:
            awaited, said_at = headline, now
            say(f"Waiting, {now - start:.0f} of {timeout:g} s: {headline}")
        if catch_up and fault in catalogue.LEFT_BY_LATE_DRIVER and now >= next_try.get(fault, 0):
            _catch_up(fault, deadline)
            next_try[fault] = time.monotonic() + _RETRY  # the driver's install may have been under way
        else:
            time.sleep(_PAUSE)


def has_no_gpus(request: diagnosis.Request) -> bool:
    found = diagnosis.diagnose(request, ["pci"])
    return not (found["usable"] or report_rules.errors(found))


def _catch_up(fault: str, deadline: float) -> None:
    """Do what the boot would have done, had the driver been there in time."""

    def left() -> float:
        return max(1, min(180, deadline - time.monotonic()))

    if fault.startswith(("module.", "devices.")):
        for argv in (["nvidia-smi", "-L"], ["modprobe", "nvidia-uvm"], ["nvidia-modprobe", "-u", "-c", "0"]):
            commands.run(argv, left())
    for unit in map(systemd.Unit, _BOOT_UNITS):
        state = unit.state()
        if state.enablement == "enabled" and state.activity == "failed":
            unit.control("start", left())
    generator = cdi_units.enabled_generator()
    if generator and (fault.startswith("cdi.") or generator.state().activity == "failed"):
        # Toolkit 1.19.0 orders its unit after the end of the boot, which is waiting for the gate.
        generator.control("start", left(), at_once=True)


def outcome(found: Report) -> str:
    if errors := report_rules.errors(found):
        return "\n".join([f"NOT READY after {found['waited']:g} s.", *report_text.explained(errors[0])])
    unchecked = (f"Not checked ({entry['check']}): {entry['reason']}" for entry in found["unchecked"])
    return "\n".join([*unchecked, f"Ready after {found['waited']:g} s, with {len(found['gpus'])} GPUs."])
