"""Sets the GPUs' modes, power limits and clocks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._base.errors import GpufleetError
from .._base.run import Run
from .._system import nvml_control
from . import devices
from .tuning_rules import CLOCKS, COMPUTE_MODES, Entry, Gpu, plan


def apply(run: Run, entries: Sequence[Entry]) -> None:
    gpus = devices.read()
    applied = {}
    if any(entry.gpus == [] for entry in entries):
        run.warnings.append("A query, or a list of GPUs, selects none on this node, so its settings were not applied.")
    for index, changes in plan(gpus, entries).items():
        gpu = gpus[index]
        if "compute_mode" in changes and devices.is_busy(gpu):
            run.pending.append(
                f"setting compute_mode {changes.pop('compute_mode')} on GPU {index}, which is in use. Run again once "
                "that GPU is idle."
            )
        if ("ecc" in changes) != gpu["ecc_awaits_boot"]:  # a second change takes back the one that waits
            run.pending.append(f"a reboot, for the ECC mode of GPU {index}. Drain this node and reboot it.")
        described = ", ".join(f"{name} from {gpu[name]} to {value}" for name, value in changes.items())
        if changes and run.act(f"set GPU {index}: {described}"):
            devices.call(nvml_control.set_values, index, _for_nvml(gpu, changes))
            applied[index] = changes
    after = devices.read() if applied else []
    for index, changes in applied.items():
        if ignored := [name for name, value in changes.items() if after[index][name] != value]:
            raise GpufleetError(
                f"GPU {index} accepted the new {ignored[0]}, but still has {after[index][ignored[0]]}. See dmesg."
            )


def _for_nvml(gpu: Gpu, changes: dict[str, Any]) -> dict[str, int]:
    values = dict(changes)
    if any(name in changes for name in CLOCKS):  # the two are set together
        values |= {name: changes.get(name, gpu[name]) for name in CLOCKS}
    if "compute_mode" in changes:
        values["compute_mode"] = COMPUTE_MODES[changes["compute_mode"]]
    return values
