"""The values and layouts that gpu_config has given the GPUs, and that are no longer asked for."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from .._base import entry_rules, leftovers
from .._base.run import Run
from .._system.own_names import MIG_CHANGED
from . import devices, mig_rules, noted, tuning_rules
from .tuning_rules import CLOCKS, Gpu

_MIG, _OFF = "mig", "off"


def remember(run: Run, gpus: Sequence[Gpu], changes: Mapping[int, Mapping[str, Any]]) -> None:
    for index, values in changes.items():
        gpu = gpus[index]
        for name, value in values.items():
            if name == "compute_mode" and devices.is_busy(dict(gpu)):  # which therefore waits
                continue
            earlier, written = _value(gpu, name), _as_text(value) if name == _MIG else value
            place = noted.PREFIX + gpu["uuid"]
            run.remember({"kind": "setting", "name": place, "key": [name], "earlier": earlier, "written": written})


def _as_text(layout: mig_rules.Layout) -> str:
    """Write a layout as one value, since undo would take a list apart."""
    return _OFF if layout is None else ",".join(layout)


def _value(gpu: Gpu, name: str) -> Any:
    return _as_text(mig_rules.present(gpu)) if name == _MIG else gpu.get(name)


def _unasked(
    run: Run, gpus: Sequence[Gpu], names: Collection[str], asked: Mapping[int, Collection[str]]
) -> Iterator[tuple[Gpu, str, Any]]:
    """List each GPU with the name and the earlier value of what it still has from us. Forget what it has not."""
    by_name = {noted.PREFIX + gpu["uuid"]: gpu for gpu in gpus}
    for entry in noted.entries(run):
        gpu, name = by_name.get(entry["name"]), str(entry["key"][0])
        if not gpu or name not in names or name in asked.get(gpu["index"], ()):
            continue
        earlier = entry_rules.value_without(entry, _value(gpu, name))
        if earlier != _value(gpu, name):
            yield gpu, name, earlier
        elif not (name == _MIG and os.path.exists(MIG_CHANGED)):  # or Slurm would never be told
            leftovers.forget(run, entry)


def settle(
    run: Run, gpus: Sequence[Gpu], values_asked: Sequence[tuning_rules.Entry], layout: Sequence[mig_rules.Entry]
) -> None:
    """Forget what the GPUs no longer have from us."""
    list(_unasked(run, gpus, tuning_rules.NAMES, tuning_rules.by_gpu(gpus, values_asked)))
    list(_unasked(run, gpus, [_MIG], dict.fromkeys(mig_rules.wanted(gpus, layout), (_MIG,))))


def layouts(run: Run, gpus: Sequence[Gpu], asked: Sequence[mig_rules.Entry]) -> list[mig_rules.Entry]:
    """Give the entries that put earlier layouts back."""
    named = dict.fromkeys(mig_rules.wanted(gpus, asked), (_MIG,))
    return [
        mig_rules.Entry(None if earlier == _OFF else list(filter(None, earlier.split(","))), [], [gpu["uuid"]])
        for gpu, _name, earlier in _unasked(run, gpus, [_MIG], named)
        if leftovers.should_prune(run, f"the MIG layout of GPU {gpu['index']}")
    ]


def values(run: Run, gpus: Sequence[Gpu], asked: Sequence[tuning_rules.Entry]) -> list[tuning_rules.Entry]:
    """Give the entries that put earlier values back."""
    given = tuning_rules.by_gpu(gpus, asked)
    earlier: dict[int, dict[str, Any]] = {}
    for gpu, name, value in _unasked(run, gpus, tuning_rules.NAMES, given):
        earlier.setdefault(gpu["index"], {})[name] = value
    found = []
    for index, own in earlier.items():
        clocks = {name: own.pop(name) for name in CLOCKS if name in own}  # which go together
        for part in filter(None, [*({name: value} for name, value in own.items()), clocks]):
            if _should_prune(run, gpus[index], part, given.get(index, {})):
                found.append({"gpus": [gpus[index]["uuid"]], **part})
    return tuning_rules.parse(found)


def _should_prune(run: Run, gpu: Gpu, earlier: Mapping[str, Any], asked: Mapping[str, Any]) -> bool:
    def obstacle() -> None:
        tuning_rules.changes(gpu, {**asked, **earlier})  # which refuses what the GPU does not take any more

    return leftovers.should_prune(run, f"{' and '.join(earlier)} of GPU {gpu['index']}", obstacle)
