"""The gpu_mig operation."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .._base.errors import GpufleetError
from .._base.run import Run
from .._system import nvml_control
from .._toolkit.api import cdi
from . import devices
from . import mig_rules as rules


def differing(gpus: Sequence[dict[str, Any]], entries: Sequence[Mapping[str, Any]]) -> dict[int, rules.Layout]:
    return {i: layout for i, layout in rules.wanted(gpus, entries).items() if layout != rules.present(gpus[i])}


def apply(run: Run, entries: Sequence[Mapping[str, Any]]) -> None:
    gpus = devices.read()
    if not (layouts := differing(gpus, entries)):
        return
    _require_idle(gpus, layouts)
    for index, layout in layouts.items():
        if layout and (offered := devices.call(nvml_control.mig_profiles, index)):
            _placed(index, layout, offered)
    is_on = {} if run.check_mode else _turn_on(gpus, layouts)
    for index, layout in layouts.items():
        if run.act(f"change GPU {index} from {rules.describe(rules.present(gpus[index]))} to {rules.describe(layout)}"):
            _change(run, index, layout, is_on.get(index, True))
    if any(layouts.get(gpu["index"], rules.present(gpu)) != [] for gpu in gpus):  # or there is no device to list
        cdi.refresh(run)


def _require_idle(gpus: Sequence[dict[str, Any]], indexes: Iterable[int]) -> None:
    if busy := [str(index) for index in indexes if devices.is_busy(gpus[index])]:
        raise GpufleetError(
            f"GPU {', '.join(busy)} is in use, so no MIG layout was changed. Run again once it is idle."
        )


def _placed(index: int, layout: list[str], offered: Mapping[str, Any]) -> list[Any]:
    try:
        return [(offered[name], place) for name, place in rules.placements(layout, offered)]
    except GpufleetError as error:
        raise GpufleetError(f"GPU {index} cannot have that MIG layout, so none was changed: {error}.") from error


def _turn_on(gpus: Sequence[dict[str, Any]], layouts: Mapping[int, rules.Layout]) -> dict[int, bool]:
    """Only then may a GPU say what fits. If something does not, they are all turned off again."""
    is_on: dict[int, bool] = {}
    try:
        for index, layout in layouts.items():
            if layout is not None and rules.present(gpus[index]) is None:
                is_on[index] = devices.call(nvml_control.set_mig_mode, index, True)
                if is_on[index]:
                    _placed(index, layout, devices.call(nvml_control.mig_profiles, index))
    except GpufleetError:
        for index in is_on:
            devices.call(nvml_control.set_mig_mode, index, False)
        raise
    return is_on


def _change(run: Run, index: int, layout: rules.Layout, is_on: bool) -> None:
    if is_on:
        wanted = _placed(index, layout, devices.call(nvml_control.mig_profiles, index)) if layout else []
        devices.call(nvml_control.replace_instances, index, wanted)
    if not is_on or (layout is None and not devices.call(nvml_control.set_mig_mode, index, False)):
        run.pending.append(f"a reboot, without which GPU {index} cannot change its MIG mode.")
    elif (found := rules.present(devices.read()[index])) != layout:
        raise GpufleetError(f"GPU {index} has {rules.describe(found)} after the change. See dmesg.")
