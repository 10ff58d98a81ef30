"""Reads MIG layouts, written as nvidia-mig-parted's are, and works out each GPU's."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Optional

from .._base.data import is_exactly
from .._base.errors import GpufleetError
from .tuning_rules import Gpu, chosen

_KEYS = ("devices", "mig-enabled", "mig-devices", "device-filter")
Layout = Optional[list[str]]  # a profile for each instance, in order. None where MIG is off


class Entry(NamedTuple):
    layout: Layout
    filters: list[list[int]]
    devices: Any  # all, or indexes and UUIDs


def parse(entries: Sequence[Mapping[str, Any]]) -> list[Entry]:
    parsed = []
    for number, entry in enumerate(entries, 1):
        place = f"entry {number} of the MIG layout"
        parsed.append(Entry(_layout(entry, place), _filters(entry, place), entry["devices"]))
    return parsed


def wanted(gpus: Sequence[Gpu], entries: Sequence[Entry]) -> dict[int, Layout]:
    """Give the layouts by the GPUs' indexes. A later entry outranks an earlier one."""
    layouts: dict[int, Layout] = {}
    for layout, filters, devices in entries:
        suiting = [gpu for gpu in gpus if not filters or any(_passes(gpu, one) for one in filters)]
        if not suiting:
            continue
        for gpu in chosen(gpus, devices):
            if gpu not in suiting or (gpu["mig"] is None and devices == "all"):
                continue
            if gpu["mig"] is None and layout is not None:
                raise GpufleetError(
                    f"GPU {gpu['index']} ({gpu['model']}) has no MIG, so nothing was changed. Take that GPU out of "
                    "the layout's devices."
                )
            layouts[gpu["index"]] = layout
    return layouts


def _filters(entry: Mapping[str, Any], place: str) -> list[list[int]]:
    """Read the filters. Each has the device and its vendor in one number, and may have the subsystem's in a second."""
    asked = entry.get("device-filter") or []
    filters = []
    for one in asked if isinstance(asked, list) else [asked]:
        if not re.fullmatch(r"(0x[0-9a-f]{1,8}|[1-9][0-9]*)(:(0x[0-9a-f]{1,8}|[1-9][0-9]*))?", str(one), re.I):
            raise GpufleetError(
                f"The {place} has the device-filter {one!r}. Write it like 0x233010DE, or 0x233010DE:0x16C110DE."
            )
        filters.append([int(part, 0) for part in str(one).split(":")])
    return filters


def _passes(gpu: Gpu, ids: list[int]) -> bool:
    if ids[0] != int(f"{gpu['device_id']}10de", 16):
        return False
    return len(ids) == 1 or ids[1] == int(gpu["subsystem_id"] + gpu["subsystem_vendor"], 16)


def _layout(entry: Mapping[str, Any], place: str) -> Layout:
    has_keys = isinstance(entry, Mapping) and {"devices", "mig-enabled"} <= entry.keys() <= {*_KEYS}
    if not has_keys or entry["devices"] is None or not isinstance(entry["mig-enabled"], bool):
        raise GpufleetError(
            f"The {place} needs devices and mig-enabled (true or false), and takes only the keys {', '.join(_KEYS)}."
        )
    counts = entry.get("mig-devices") or {}
    if not isinstance(counts, dict) or not all(is_exactly(n, int) and 0 <= n <= 8 for n in counts.values()):
        raise GpufleetError(f"In the {place}, mig-devices must map profiles to counts, as in {{3g.40gb: 2}}.")
    if wrong := [name for name in counts if not re.fullmatch(r"[1-8]g\.\d+gb([+-][\w.]+)?", str(name).lower())]:
        raise GpufleetError(f"The {place} has {wrong[0]}, which is no profile of a whole instance, such as 3g.40gb.")
    profiles = sorted(name.lower() for name, count in counts.items() for _round in range(count))
    if profiles and not entry["mig-enabled"]:
        raise GpufleetError(
            f"The {place} has mig-devices, and MIG off. Set mig-enabled to true, or remove mig-devices."
        )
    if (slices := sum(int(name[0]) for name in profiles)) > 7:
        raise GpufleetError(
            f"The {place} needs {slices} slices, and a GPU has at most 7. Nothing was changed. Ask for fewer or "
            "smaller instances."
        )
    return profiles if entry["mig-enabled"] else None


def present(gpu: Gpu) -> Layout:
    return sorted(one["profile"] for one in gpu["mig"]["instances"]) if gpu["mig"] and gpu["mig"]["enabled"] else None


def entry_for(gpu: Gpu) -> dict[str, Any]:
    layout = present(gpu)
    return {"devices": [gpu["uuid"]], "mig-enabled": layout is not None, "mig-devices": dict(Counter(layout or ()))}


def placements(layout: Sequence[str], offered: Mapping[str, Mapping[str, Any]]) -> list[tuple[str, list[int]]]:
    """Find a start and a size for each. `offered` has the GPU's own `places` and the `most` of each profile."""
    if unknown := [name for name in layout if name not in offered]:
        raise GpufleetError(f"it has no profile {unknown[0]}. It has {', '.join(offered)}")

    def place(rest: Sequence[str], taken: set[int]) -> list[tuple[str, list[int]]] | None:
        if not rest:
            return []
        for start, size in offered[rest[0]]["places"]:
            own = set(range(start, start + size))
            if not own & taken and (others := place(rest[1:], taken | own)) is not None:
                return [(rest[0], [start, size]), *others]
        return None

    is_counted = all(layout.count(name) <= offered[name]["most"] for name in layout)
    if not is_counted or (found := place(sorted(layout, reverse=True), set())) is None:
        raise GpufleetError(f"{', '.join(layout)} do not fit together")
    return found


def describe(layout: Layout) -> str:
    return "no MIG" if layout is None else ", ".join(layout) or "MIG with no instances"
