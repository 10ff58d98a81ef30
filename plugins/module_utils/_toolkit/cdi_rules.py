"""Decides what the CDI spec has to hold, and which engines can read it."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from .._base import versions
from . import cdi_text

OLD_SPEC_FLAG = "no-additional-gids-for-device-nodes"
FIRST_WITH_SPEC_070 = (1, 19)
UVM = "/dev/nvidia-uvm"
_DISPLAY_CARDS = ("NVIDIA DGX Display", "DGX Display")  # of a DGX Station
# From which version each engine reads CDI specs at all, and from which it reads version 0.7.0.
_CDI_READERS = {
    "docker": ((25,), (26, 1)),
    "containerd": ((1, 7), (1, 7, 16)),
    "podman": ((3, 2), (5, 1)),
    "crio": ((1, 23), (1, 30)),
}


def engines_needing_old_spec(engines: Mapping[str, Mapping[str, Any]]) -> list[str]:
    return [
        name
        for name, (first, with_070) in _CDI_READERS.items()
        if name in engines and first <= versions.parse(engines[name]["version"]) < with_070
    ]


def spec_fault(
    spec: cdi_text.Spec, gpus: Sequence[Mapping[str, Any]], gone: Iterable[str], *, old_spec: bool
) -> str | None:
    """Say why the spec does not describe this host, if it does not."""
    if not spec.version:
        return "there is none"
    if missing := sorted(gone):
        return f"it names {missing[0]}, which is gone"
    if old_spec and versions.parse(spec.version) >= (0, 7):
        return f"an installed engine cannot read version {spec.version}"
    # A site may generate names without UUIDs; then the device file has to do.
    by_uuid = any(name.startswith(("GPU-", "MIG-")) for name in spec.names)
    for uuid, path in spec_devices(gpus):
        is_listed = uuid in spec.names if by_uuid else path in spec.host_paths
        if not is_listed:
            return f"it lacks {uuid}"
    return None


def spec_devices(gpus: Sequence[Mapping[str, Any]]) -> list[tuple[str, str]]:
    """Give the UUID and the GPU's device file for each device that the generator lists."""
    found = []
    for gpu in gpus:
        if gpu.get("responding", True) and gpu["model"] not in _DISPLAY_CARDS:
            devices = gpu["mig"]["instances"] if gpu["mig"] and gpu["mig"]["enabled"] else [gpu]
            found += [(device["uuid"], f"/dev/nvidia{gpu['minor']}") for device in devices]
    return found


def clashing_specs(names: Mapping[str, Collection[str]]) -> list[str]:
    """List the specs that share a name within one directory. It is then lost, even if a later directory has it."""
    by_place: dict[tuple[str, str], list[str]] = {}
    for path, own in names.items():
        for name in own:
            by_place.setdefault((path.rpartition("/")[0], name), []).append(path)
    return sorted({path for paths in by_place.values() if len(paths) > 1 for path in paths})
