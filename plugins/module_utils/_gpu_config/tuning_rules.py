"""A GPU's settings, against its own limits."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from .._base.errors import GpufleetError

COMPUTE_MODES = {"default": 0, "prohibited": 2, "exclusive_process": 3}
NAMES = ("persistence", "ecc", "compute_mode", "power_limit", "memory_clock", "graphics_clock")
Gpu = Mapping[str, Any]


def chosen(gpus: Sequence[Gpu], asked: Sequence[Any] | str | None) -> list[Gpu]:
    """By index or UUID. None is all."""
    if asked is None or asked == "all":
        return list(gpus)
    known = {str(gpu[key]).lower(): gpu for gpu in gpus for key in ("index", "uuid")}
    names = [str(name).lower() for name in (asked if isinstance(asked, (list, tuple)) else [asked])]
    if unknown := [name for name in names if name not in known]:
        raise GpufleetError(f"This node has no GPU {unknown[0]}. Its indexes are 0 to {len(gpus) - 1}.")
    return [known[name] for name in names]


def changes(gpu: Gpu, asked: Mapping[str, Any]) -> dict[str, Any]:
    """`gpu` has each setting's value, None where it has no such thing, and the limits."""
    wanted = {name: asked[name] for name in NAMES if asked.get(name) is not None}
    title = f"GPU {gpu['index']} ({gpu['model']})"
    if lacking := [name for name in wanted if gpu[name] is None]:
        raise GpufleetError(f"{title} does not support {lacking[0]}, so nothing was set. Leave one of them out.")
    if "power_limit" in wanted and not gpu["power_range"][0] <= wanted["power_limit"] <= gpu["power_range"][1]:
        raise GpufleetError(
            "{} takes a power_limit from {} to {} W, so nothing was set.".format(title, *gpu["power_range"])
        )
    if wanted.keys() & {"memory_clock", "graphics_clock"}:
        memory, graphics = (wanted.get(name, gpu[name]) for name in ("memory_clock", "graphics_clock"))
        if (offered := gpu["clocks"].get(str(memory))) is None:
            raise GpufleetError(f"{title} takes a memory_clock of {', '.join(gpu['clocks'])} MHz, so nothing was set.")
        if graphics not in offered:
            nearest = sorted(sorted(offered, key=lambda clock: abs(clock - graphics))[:3])
            raise GpufleetError(
                f"{title} has no graphics_clock of {graphics} MHz, so nothing was set. Near it: {nearest}."
            )
    return {name: value for name, value in wanted.items() if value != gpu[name]}
