"""The gpu_settings operation."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from .._base.errors import GpufleetError
from .._base.run import Run
from .._system import nvml_control
from . import devices
from . import tuning_rules as rules

_CLOCKS = ("memory_clock", "graphics_clock")


def plan(gpus: Sequence[dict[str, Any]], entries: Sequence[Mapping[str, Any]]) -> dict[int, dict[str, Any]]:
    """By index, what differs. Every value is checked. A later entry outranks an earlier one."""
    asked: dict[int, dict[str, Any]] = {}
    for entry in entries:
        for gpu in rules.chosen(gpus, entry.get("gpus")):
            asked.setdefault(gpu["index"], {}).update({k: v for k, v in entry.items() if v is not None})
    return {index: rules.changes(gpus[index], values) for index, values in asked.items()}


def apply(run: Run, entries: Sequence[Mapping[str, Any]]) -> None:
    gpus, applied = devices.read(), {}
    if any(entry.get("gpus") == [] for entry in entries):
        run.warnings.append("A query, or a list of GPUs, selects none on this node.")
    for index, changes in plan(gpus, entries).items():
        gpu = gpus[index]
        if "compute_mode" in changes and devices.is_busy(gpu):
            run.pending.append(f"compute_mode {changes.pop('compute_mode')} on GPU {index}, which is in use.")
        if "ecc" in changes if not gpu["ecc_awaits_boot"] else "ecc" not in changes:
            run.pending.append(f"a reboot, for the ECC mode of GPU {index}.")
        if changes and run.act(
            f"set GPU {index}: " + ", ".join(f"{k} from {gpu[k]} to {v}" for k, v in changes.items())
        ):
            values = {**{name: gpu[name] for name in _CLOCKS if changes.keys() & {*_CLOCKS}}, **changes}
            values |= (
                {"compute_mode": rules.COMPUTE_MODES[changes["compute_mode"]]} if "compute_mode" in changes else {}
            )
            devices.call(nvml_control.set_values, index, values)
            applied[index] = changes
    after = devices.read() if applied else []
    for index, changes in applied.items():
        if ignored := [name for name, value in changes.items() if after[index][name] != value]:
            raise GpufleetError(f"GPU {index} took {ignored[0]}, and still has {after[index][ignored[0]]}. See dmesg.")
