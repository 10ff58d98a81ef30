"""What a GPU keeps in its own flash: the ECC mode, the VBIOS and the InfoROM. Jobs still run, so these only warn."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from .._system.check_rules import WARNING, Finding, Judgement, Unchecked, some
from .._system.fact_types import NvmlGpu
from .._system.seen_rules import Seen
from . import board_rules
from .seen_rules import Hardware

_OF_MANY_MAKERS = ("geforce", "geforcertx")  # each of whom has a VBIOS of its own
_VIRTUAL = ("grid", "vapps", "vpc", "vcs", "vws", "cloudgaming")  # whose ECC mode is the host's to choose


def judge(seen: Seen) -> Judgement:
    gpus = board_rules.answering(seen)
    yield from _judge_ecc([gpu for gpu in gpus if _lacks_ecc(gpu)], seen[Hardware].declared)
    for alike in board_rules.by_device_id(seen).values():
        for model in dict.fromkeys(gpu["model"] for gpu in alike):
            yield from _judge_vbios([gpu for gpu in alike if gpu["model"] == model])
    if corrupt := [gpu["bus_id"] for gpu in gpus if gpu["readings"]["inforom_is_corrupt"]]:
        summary = f"{board_rules.named(corrupt)} a corrupt InfoROM"
        evidence = some(f"{address}: NVML says so. The InfoROM records memory errors" for address in corrupt)
        fix = "Power-cycle the idle node. If the fault stays, have the vendor rewrite the InfoROM or replace the GPU."
        yield Finding("firmware.inforom", WARNING, summary, evidence, fix, gpus=corrupt)


def _lacks_ecc(gpu: NvmlGpu) -> bool:
    """Workstation cards come with it off."""
    by_default = gpu["readings"]["ecc_by_default"]
    is_usual = not board_rules.is_for_desktops(gpu) if by_default is None else by_default
    return gpu["health"]["ecc"] is False and is_usual and gpu.get("brand") not in _VIRTUAL


def _judge_ecc(gpus: Sequence[NvmlGpu], declared: Sequence[Any] | None) -> Judgement:
    if declared is None:
        if gpus:
            yield Unchecked("whether ECC is off on purpose, since gpu_config's settings cannot be read")
        return
    if off := [gpu for gpu in gpus if _declared_ecc(gpu, declared) is not False]:
        addresses = [gpu["bus_id"] for gpu in off]
        summary = f"{board_rules.named(addresses)} ECC off, so memory errors go unnoticed"
        waiting = [gpu["bus_id"] for gpu in off if gpu["readings"]["ecc_after_reset"]]
        evidence = some(f"{one}: off, and {'on' if one in waiting else 'off'} after a reboot" for one in addresses)
        fix = "Set `ecc: true` in gpu_config_settings, and reboot. If it is meant to be off, set `ecc: false` there."
        if waiting == addresses:
            fix = "Once the node is idle, reboot it."
        yield Finding("firmware.ecc_off", WARNING, summary, evidence, fix, gpus=addresses)


def _declared_ecc(gpu: NvmlGpu, entries: Sequence[Any]) -> bool | None:
    """A later entry outranks an earlier one, and one that names no GPU is for all."""
    own = {"all", str(gpu["index"]), str(gpu["uuid"]).lower()}
    for entry in reversed(entries):
        named = "all" if entry.get("gpus") is None else entry["gpus"]
        names = {str(name).lower() for name in (named if isinstance(named, list) else [named])}
        if entry.get("ecc") is not None and names & own:
            return bool(entry["ecc"])
    return None


def _judge_vbios(gpus: Sequence[NvmlGpu]) -> Iterator[Finding]:
    known = [gpu for gpu in gpus if gpu["vbios_version"] and gpu.get("brand") not in _OF_MANY_MAKERS]
    counts = Counter(gpu["vbios_version"] for gpu in known).most_common()
    if len(counts) < 2:
        return
    usual, most = counts[0]
    has_majority = most > counts[1][1]
    odd = [gpu for gpu in known if not has_majority or gpu["vbios_version"] != usual]
    addresses = [gpu["bus_id"] for gpu in odd]
    summary = f"{board_rules.named(addresses)} a VBIOS unlike that of another {known[0]['model']} in the node"
    evidence = some(f"{gpu['bus_id']}: {gpu['vbios_version']}" for gpu in odd)
    if has_majority:
        evidence.append(f"{most} others: {usual}")
    fix = "Apply the vendor's firmware bundle to all GPUs. A replaced GPU often comes with another version."
    yield Finding("firmware.vbios", WARNING, summary, evidence, fix, gpus=addresses)
