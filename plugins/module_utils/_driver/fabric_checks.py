"""The doctor's check of the NVLink fabric and its manager."""

from __future__ import annotations

import os
from typing import NamedTuple

from .._base import commands, versions
from .._system import engine_programs, hardware, processes, systemd
from .._system.check_rules import ERROR, Absent, Check, Finding, Judgement, Probe, Unchecked, some
from .._system.seen_rules import Bus, Seen
from .boot import FABRIC_MANAGER

_JOINED_FABRIC = [3, 0]  # NVML's state and status
_WITH_BRIDGES = ("blackwell", "rubin")
_UNIT = "nvidia-fabricmanager"


class Fabric(NamedTuple):
    hardware: str  # that needs Fabric Manager, if any
    may_be_hidden: bool = False  # from this user
    is_installed: bool = False
    version: str | None = None
    activity: str = ""
    runs: bool = False
    is_due_here: bool = False  # it is this system's to run, and would be seen if it ran


def _look_at_fabric(seen: Seen) -> Fabric:
    bus = seen[Bus]
    switches = bus.nvswitches or hardware.fabric_bridges()
    if not switches:
        return Fabric("", may_be_hidden=os.geteuid() != 0 and any(gpu.generation in _WITH_BRIDGES for gpu in bus.gpus))
    program = commands.which("nv-fabricmanager")
    version = engine_programs.version_of(program) if program else None
    state = systemd.Unit(FABRIC_MANAGER).state()
    is_installed = bool(program or state.exists)
    # /proc can hide other users' processes, and so one that was started by hand or in a container.
    would_show = os.path.exists("/proc/1/comm") or state.activity == "failed"
    in_service_vm = any("vfio" in (hardware.driver_of(address) or "") for address in switches)
    return Fabric(
        hardware=f"{len(bus.nvswitches)} NVSwitches" if bus.nvswitches else "NVLink bridges",
        is_installed=is_installed,
        version=version if versions.parse(version)[:1] >= (400,) else None,  # else it is not the driver's number
        activity=state.activity,
        runs=state.active or (state.activity != "activating" and bool(processes.called("nv-fabricmanage"))),
        is_due_here=is_installed and would_show and not bus.driver_in_container and not in_service_vm,
    )


def _judge_fabric(seen: Seen) -> Judgement:
    manager = seen[Fabric]
    loaded = seen[Bus].loaded
    driver = loaded.version if loaded else None
    states = {gpu["bus_id"]: gpu["health"]["fabric"] for gpu in seen.nvml.gpus if gpu["health"]["fabric"]}
    unready = {gpu: pair for gpu, pair in states.items() if pair != _JOINED_FABRIC}
    has_joined = bool(states) and not unready
    need = f"the node has {manager.hardware}, and without the fabric CUDA fails with error 802"
    if has_joined:
        if not manager.is_due_here:
            return  # it is managed elsewhere
        need = "NVML still reports the fabric as up, but new jobs need Fabric Manager, as for NCCL's multicast"
    if not manager.hardware and not unready:
        yield Unchecked("the NVLink bridges can be read only by root") if manager.may_be_hidden else Absent()
    elif manager.runs or not manager.hardware:
        if unready:
            fix = f"After a boot, wait a minute or two. Otherwise see `journalctl -u {_UNIT}`."
            summary = "GPUs have not joined the NVLink fabric"
            evidence = some(f"{gpu}: state {state}, status {status}" for gpu, (state, status) in unready.items())
            yield Finding("fabric.not_ready", ERROR, summary, evidence, fix, gpus=list(unready))
    elif not manager.is_installed:
        fix = f"Install Fabric Manager {driver}, and enable {_UNIT}."
        yield Finding("fabric.missing", ERROR, "Fabric Manager is not installed", [need], fix)
    elif manager.version not in (None, driver):
        fix = f"Install Fabric Manager {driver}, hold it, and restart {_UNIT}."
        yield Finding("fabric.version", ERROR, f"Fabric Manager {manager.version} refuses driver {driver}", [need], fix)
    else:
        fix = f"Run `systemctl enable --now {_UNIT}`. If that fails, see `journalctl -u {_UNIT}`."
        if has_joined:  # a restart alone leaves the GPUs with handles that it no longer knows
            fix = f"See `journalctl -u {_UNIT}`. Reboot the idle node, or reset all GPUs and then start {_UNIT}."
        evidence = [f"{_UNIT}.service is {manager.activity}", need]
        yield Finding("fabric.down", ERROR, "Fabric Manager does not run", evidence, fix)


CHECKS = (
    Check(
        "fabric",
        _judge_fabric,
        faults="missing version down not_ready".split(),
        probes=[Probe(_look_at_fabric, Fabric, "Fabric Manager", version_of="fabric_manager")],
        causes=["gpus"],
        left_by_late_driver=["down"],
        is_excusable=False,
    ),
)
