"""Holding the facts against nvidia-smi's, and describing a machine for the lab."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

FORMAT = 1
Values = Mapping[str, Any]
# Only what is named here leaves the machine, so that a new fact cannot carry an identifier out.
_SHARED = "bus_id device_id subsystem_id numa_node index model minor memory_mib vbios_version nvlinks".split()
_SHARED_OF_INSTANCE = ("profile", "memory_mib", "gpu_instance", "compute_instance")


class Comparison(NamedTuple):
    agreeing: int
    differences: list[str]
    unanswered: list[str]  # by nvidia-smi


def compare(facts: Values, smi: Mapping[str, Values]) -> Comparison:
    ours = {"driver": {name: facts["driver"][name] for name in ("version", "cuda_version")}}
    ours |= {gpu["bus_id"]: _comparable(gpu) for gpu in facts["gpus"] if gpu["responding"]}
    differences = [f"{name} is known only to gpu_facts" for name in ours if name not in smi]
    differences += [f"{name} is known only to nvidia-smi" for name in smi if name not in ours]
    agreeing = 0
    unanswered = []
    for subject in (name for name in ours if name in smi):
        for field, value in ours[subject].items():
            theirs = smi[subject].get(field)
            if theirs is None:
                if value is not None and field not in unanswered:
                    unanswered.append(field)
            elif theirs == value:
                agreeing += 1
            else:
                differences.append(f"{subject}: {field} is {value} in gpu_facts, and {theirs} in nvidia-smi")
    return Comparison(agreeing, differences, unanswered)


def _comparable(gpu: Values) -> dict[str, Any]:
    names = "index device_id model uuid minor memory_mib compute_mode persistence_mode vbios_version".split()
    mig = gpu["mig"] or {}
    return {
        **{name: gpu[name] for name in names},
        **{f"mig.{name}": mig.get(name) for name in ("enabled", "pending")},
        "mig.instances": len(mig["instances"]) if mig.get("enabled") else None,
    }


def profile(facts: Values, switch_id: str | None, bridges: Sequence[str]) -> dict[str, Any]:
    """Describe the GPUs that are like the first, since the lab simulates one model on a node."""
    answering = [gpu for gpu in facts["gpus"] if gpu["responding"]]
    first = answering[0]
    alike = [gpu for gpu in answering if gpu["device_id"] == first["device_id"]]
    extras = {
        "nvswitch_id": switch_id,
        "nvswitches": facts["nvswitches"],
        "fabric_bridges": list(bridges),
        "nvlinks": sum(bool(link["active"]) for link in first["nvlinks"]),
        "mig_capable": first["mig"] is not None,
    }
    return {
        "format": FORMAT,
        **{name: first[name] for name in ("model", "device_id", "memory_mib")},
        "addresses": [gpu["bus_id"] for gpu in alike],
        "minors": [gpu["minor"] for gpu in alike],
        **{name: value for name, value in extras.items() if value},
        "seen": {"driver": facts["driver"], "gpus": [_anonymous(gpu, n) for n, gpu in enumerate(answering)]},
    }


def _anonymous(gpu: Values, number: int) -> dict[str, Any]:
    instances = [
        {**{name: one[name] for name in _SHARED_OF_INSTANCE}, "uuid": _uuid("MIG", number, place)}
        for place, one in enumerate((gpu["mig"] or {}).get("instances", []))
    ]
    return {**{name: gpu[name] for name in _SHARED}, "uuid": _uuid("GPU", number, 0), "mig_instances": instances}


def _uuid(kind: str, number: int, place: int) -> str:
    return f"{kind}-00000000-0000-0000-{number:04x}-{place:012x}"
