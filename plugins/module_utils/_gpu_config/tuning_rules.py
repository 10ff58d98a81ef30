"""Checks a GPU's settings against its own limits."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from .._base.errors import GpufleetError

COMPUTE_MODES = {"default": 0, "prohibited": 2, "exclusive_process": 3}
NAMES = ("persistence", "ecc", "compute_mode", "power_limit", "memory_clock", "graphics_clock")
CLOCKS = ("memory_clock", "graphics_clock")
Gpu = Mapping[str, Any]


class Entry(NamedTuple):
    """The options of the module gpu_settings. None leaves a setting as it is."""

    gpus: list[str] | None
    persistence: bool | None
    ecc: bool | None
    compute_mode: str | None
    power_limit: int | None
    memory_clock: int | None
    graphics_clock: int | None


def parse(entries: Sequence[Mapping[str, Any]]) -> list[Entry]:
    return [Entry._make(entry.get(name) for name in Entry._fields) for entry in entries]


def plan(gpus: Sequence[Gpu], entries: Sequence[Entry]) -> dict[int, dict[str, Any]]:
    """Check every value, and give what differs by the GPUs' indexes."""
    return {index: changes(gpus[index], values) for index, values in by_gpu(gpus, entries).items()}


def by_gpu(gpus: Sequence[Gpu], entries: Sequence[Entry]) -> dict[int, dict[str, Any]]:
    """Give what is asked by the GPUs' indexes. A later entry outranks an earlier one."""
    asked: dict[int, dict[str, Any]] = {}
    for entry in entries:
        given = {name: value for name, value in entry._asdict().items() if value is not None}
        for gpu in chosen(gpus, entry.gpus):
            asked.setdefault(gpu["index"], {}).update(given)
    return asked


def chosen(gpus: Sequence[Gpu], asked: Sequence[Any] | str | None) -> list[Gpu]:
    """Pick GPUs by index or UUID. None picks all."""
    if asked is None or asked == "all":
        return list(gpus)
    known = {str(gpu[key]).lower(): gpu for gpu in gpus for key in ("index", "uuid")}
    names = [str(name).lower() for name in (asked if isinstance(asked, (list, tuple)) else [asked])]
    if unknown := [name for name in names if name not in known]:
        raise GpufleetError(f"This node has no GPU {unknown[0]}. Its indexes are 0 to {len(gpus) - 1}.")
    return [known[name] for name in names]


def changes(gpu: Gpu, asked: Mapping[str, Any]) -> dict[str, Any]:
    """Give the values that differ. `gpu` has the limits, and each value, with None where it has no such setting."""
    wanted = {name: asked[name] for name in NAMES if asked.get(name) is not None}
    title = f"GPU {gpu['index']} ({gpu['model']})"
    if lacking := [name for name in wanted if gpu[name] is None]:
        raise GpufleetError(
            f"{title} does not support {lacking[0]}, so nothing was set. Leave out that setting, or that GPU."
        )
    if "power_limit" in wanted:
        least, most = gpu["power_range"]
        if not least <= wanted["power_limit"] <= most:
            raise GpufleetError(f"{title} takes a power_limit from {least} to {most} W, so nothing was set.")
    if any(name in wanted for name in CLOCKS):
        memory, graphics = (wanted.get(name, gpu[name]) for name in CLOCKS)
        if (offered := gpu["clocks"].get(str(memory))) is None:
            raise GpufleetError(f"{title} takes a memory_clock of {', '.join(gpu['clocks'])} MHz, so nothing was set.")
        if graphics not in offered:
            nearest = sorted(sorted(offered, key=lambda clock: abs(clock - graphics))[:3])
            raise GpufleetError(
                f"{title} has no graphics_clock of {graphics} MHz, so nothing was set. The nearest that it takes are "
                f"{nearest}."
            )
    return {name: value for name, value in wanted.items() if value != gpu[name]}
