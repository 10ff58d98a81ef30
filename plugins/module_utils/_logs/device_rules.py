"""Judges what the logs say of NVSwitches, PCIe links and network cables."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from .._system.check_rules import ERROR, WARNING, Finding, Severity, some
from .._system.seen_rules import LogEvent
from .gpu_rules import rated
from .history_rules import AER, CABLE, FATAL, NOT_RECOVERED, RECOVERED, SXID
from .manager_text import MULTICAST, TOPOLOGY

# Corrected single-bit errors, a retransmission, the end of overheating, and a notice.
_ROUTINE_SXIDS = {
    *(11012, 11021, 11022, 11023, 12021, 12023, 15008, 15011, 24001, 24002, 24003),
    *(19049, 19055, 19057, 19059, 19062, 19065, 19068, 19071, 20001, 10005, 22013),
}
_FAILED_REGISTER_ACCESS = {10001, 10002}  # which leaves the fabric working, even where the line says Fatal
_SXID_ADVICE = {
    11004: "This error stalls the job that used the link. Start that job again.",
    12028: "This error stalls the job that used the link. Start that job again.",
    10004: "The switch is too hot. Check the node's cooling.",
}
_RESET_FABRIC = (
    "Once the node is idle, reboot it; or stop nvidia-fabricmanager, run `nvidia-smi -r`, and start it again. "
    "If it recurs, have the board repaired."
)
_TO_VENDOR = "If it recurs, send the file from `gpufleet report` to the vendor."
# The drivers of GPUs, switches and adapters, and those that say nothing of what is behind them.
_OF_INTEREST = ("nvidia", "mlx", "vfio", "pci")


def by_device(events: Sequence[LogEvent], kind: str) -> dict[str, list[LogEvent]]:
    found: dict[str, list[LogEvent]] = {}
    for event in events:
        if event.kind == kind:
            found.setdefault(event.device, []).append(event)
    return found


def joined(kernel: Sequence[LogEvent], manager: Sequence[LogEvent]) -> list[LogEvent]:
    """The two logs have no clock in common, so Fabric Manager's counts as the later."""
    last = max((event.place for event in kernel), default=0)
    return [*kernel, *(event._replace(place=last + event.place) for event in manager)]


def switches(events: Sequence[LogEvent], site: Mapping[str, str], past: Sequence[LogEvent] = ()) -> Iterator[Finding]:
    """`past` is what Fabric Manager logged only before its last start: the kernel's log shows no reset of a switch."""
    over = {event.sort for event in past}
    for switch, own in by_device(events, SXID).items():
        levels = {one: rated(f"sxid.{one.code}", "nvswitch.sxid", _of_sxid(one, one.sort in over), site) for one in own}
        severity = ERROR if ERROR in levels.values() else WARNING
        if cause := next((event for event in own if levels[event] is severity), None):
            is_fatal = _of_sxid(cause, is_over=False) is ERROR
            name = f"NVSwitch {switch}" if switch else "an NVSwitch"
            summary = f"{name} has logged the {'fatal' if is_fatal else 'non-fatal'} SXid {cause.code}"
            evidence = some(event.line for event in dict.fromkeys([cause, *own]))
            fix = _RESET_FABRIC if is_fatal else _SXID_ADVICE.get(cause.code, _TO_VENDOR)
            if is_fatal and cause.sort in over:
                fix = f"Fabric Manager has started again since. If the switches were not reset then: {fix}"
            names = list(dict.fromkeys(f"sxid.{event.code}" for event in [cause, *own] if levels[event]))
            yield Finding("nvswitch.sxid", severity, summary, evidence, fix, xids=names, place=cause.place)
    for event in events:
        if event.kind == TOPOLOGY:
            summary = "Fabric Manager finds a number of NVSwitches that no board has"
            fix = "Count them with `lspci -d 10de:`, and power-cycle the node. A virtual machine needs all or none."
            yield Finding("nvswitch.topology", ERROR, summary, [event.line], fix, place=event.place)
        elif event.kind == MULTICAST:
            summary = "Fabric Manager does not know a GPU that asked for NVLink multicast"
            fix = "If jobs fail in NCCL's set-up, reset the GPUs and restart nvidia-fabricmanager once they are idle."
            yield Finding("nvswitch.multicast", WARNING, summary, [event.line], fix, place=event.place)


def _of_sxid(event: LogEvent, is_over: bool) -> Severity | None:
    if event.grade == FATAL and event.code not in _FAILED_REGISTER_ACCESS:
        return WARNING if is_over else ERROR
    return None if event.code in _ROUTINE_SXIDS else WARNING


def has_recovered(events: Sequence[LogEvent]) -> bool:
    return any(event.grade == RECOVERED for event in events)


def bus_error(device: str, evidence: Sequence[str], gpus: Sequence[str], may_be_over: bool) -> Finding:
    summary = f"the PCIe device {device} has had a fatal error"
    fix = "Once the node is idle, reboot it. If it recurs, have the card reseated, and its riser and slot checked."
    if may_be_over:
        fix = "The link may work again. If it recurs, have the card reseated, and its riser and slot checked."
    return Finding("aer.fatal", WARNING if may_be_over else ERROR, summary, evidence, fix, gpus=gpus)


def bus_errors(events: Sequence[LogEvent]) -> Iterator[Finding]:
    """Judge by the log alone, which names a device's driver, and not what is behind a port."""
    for device, own in by_device(events, AER).items():
        drivers = [event.grade for event in own if event.grade not in ("", RECOVERED, NOT_RECOVERED)]
        if all(driver.startswith(_OF_INTEREST) for driver in drivers):
            evidence, gpus = [event.line for event in own], [device] if "nvidia" in drivers else []
            yield bus_error(device, some(evidence), gpus, has_recovered(own))._replace(place=own[0].place)


def cables(events: Sequence[LogEvent]) -> Iterator[Finding]:
    for event in events:
        if event.kind == CABLE:
            summary = f"the cable in {event.device} has overheated"
            fix = "Check the airflow at the adapter, then plug the cable in again. If it recurs, replace the cable."
            yield Finding("cable.overheated", WARNING, summary, [event.line], fix, place=event.place)
