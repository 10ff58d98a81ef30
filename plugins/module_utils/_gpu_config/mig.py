"""Gives idle GPUs their MIG layouts."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .._base.errors import GpufleetError
from .._base.run import Run
from .._system import nvml_control
from .._toolkit.api import cdi
from . import devices, mig_rules


def differing(gpus: Sequence[dict[str, Any]], entries: Sequence[mig_rules.Entry]) -> dict[int, mig_rules.Layout]:
    wanted = mig_rules.wanted(gpus, entries)
    return {index: layout for index, layout in wanted.items() if layout != mig_rules.present(gpus[index])}


def apply(run: Run, entries: Sequence[mig_rules.Entry]) -> None:
    gpus = devices.read()
    if not (layouts := differing(gpus, entries)):
        return
    _require_idle(gpus, layouts)
    for index, layout in layouts.items():
        if layout and (offered := devices.call(nvml_control.mig_profiles, index)):
            _placed(index, layout, offered)
    is_on = {} if run.check_mode else _turn_on(gpus, layouts)
    for index, layout in layouts.items():
        earlier = mig_rules.present(gpus[index])
        if run.act(
            f"change GPU {index} from {mig_rules.describe(earlier)} to {mig_rules.describe(layout)}", interrupts=True
        ):
            _change(run, index, layout, is_on=is_on.get(index, True))
    # With MIG on and no instances anywhere, the spec would have no device to list.
    if any(layouts.get(gpu["index"], mig_rules.present(gpu)) != [] for gpu in gpus):
        cdi.refresh(run)


def _require_idle(gpus: Sequence[dict[str, Any]], indexes: Iterable[int]) -> None:
    if busy := [str(index) for index in indexes if devices.is_busy(gpus[index])]:
        raise GpufleetError(
            f"GPU {', '.join(busy)} is in use, so no MIG layout was changed. Run again once it is idle."
        )


def _placed(index: int, layout: list[str], offered: Mapping[str, Any]) -> list[Any]:
    try:
        return [(offered[name], place) for name, place in mig_rules.placements(layout, offered)]
    except GpufleetError as error:
        raise GpufleetError(
            f"GPU {index} cannot have that MIG layout, so none was changed: {error}. Correct the layout; `nvidia-smi "
            "mig -lgip` lists the profiles."
        ) from error


def _turn_on(gpus: Sequence[dict[str, Any]], layouts: Mapping[int, mig_rules.Layout]) -> dict[int, bool]:
    """Turn MIG on, since only then may a GPU say what fits. If something does not, turn it off again on all."""
    is_on: dict[int, bool] = {}
    try:
        for index, layout in layouts.items():
            if layout is not None and mig_rules.present(gpus[index]) is None:
                is_on[index] = devices.call(nvml_control.set_mig_mode, index, True)
                if is_on[index]:
                    _placed(index, layout, devices.call(nvml_control.mig_profiles, index))
    except GpufleetError:
        for index in is_on:
            devices.call(nvml_control.set_mig_mode, index, False)
        raise
    return is_on


def _change(run: Run, index: int, layout: mig_rules.Layout, *, is_on: bool) -> None:
    if is_on:
        wanted = _placed(index, layout, devices.call(nvml_control.mig_profiles, index)) if layout else []
        devices.call(nvml_control.replace_instances, index, wanted)
    if not is_on or (layout is None and not devices.call(nvml_control.set_mig_mode, index, False)):
        run.pending.append(
            f"a reboot, without which GPU {index} cannot change its MIG mode. Drain this node and reboot it."
        )
    elif (found := mig_rules.present(devices.read()[index])) != layout:
        raise GpufleetError(f"GPU {index} has {mig_rules.describe(found)} after the change. See dmesg.")
