"""NVLinks that are down, that gather errors, or that the fabric calls degraded."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from .._system.check_rules import ERROR, WARNING, Absent, Finding, Judgement, Unchecked, some
from .._system.fact_types import NvmlGpu
from .._system.seen_rules import Bus, Seen
from . import board_rules, counter_rules
from .seen_rules import Hardware

# The parts of NVML's mask of the fabric's health, by their lowest bit. Each has two bits, and 1 for true.
_FABRIC_SIGNS = {
    0: (ERROR, "its bandwidth is degraded"),
    4: (ERROR, "a route is unhealthy"),
    2: (WARNING, "a route is being recovered"),
    6: (WARNING, "it is recovering from an access that timed out"),
}
_CONFIGURATION_BIT, _CONFIGURED_WELL = 8, 1


def judge(seen: Seen) -> Judgement:
    gpus = board_rules.answering(seen)
    if seen[Hardware].links_are_disabled or not any(gpu["nvlinks"] for gpu in gpus):
        yield Absent()
        return
    down: set[str] = set()
    for device_id, alike in board_rules.by_device_id(seen).items():
        for finding in _judge_count(seen, device_id, alike):
            down.update(finding.gpus)
            yield finding
    for gpu in gpus:
        if gpu["bus_id"] not in down and not _is_partitioned(gpu):
            yield from _judge_errors(seen, gpu)
            yield from _judge_fabric_health(gpu)
    if fault := seen[Hardware].samples_fault:
        yield Unchecked(f"the growth of errors, since {fault}")


def _is_partitioned(gpu: NvmlGpu) -> bool:
    return bool(gpu["mig"] and gpu["mig"]["enabled"])


def _down(gpu: NvmlGpu) -> list[int]:
    asleep = gpu["readings"]["links_asleep"]
    return [link["link"] for link in gpu["nvlinks"] if not link["active"] and link["link"] not in asleep]


def _up(gpu: NvmlGpu) -> int:
    return len(gpu["nvlinks"]) - len(_down(gpu))


def _links_due(seen: Seen, device_id: str, gpus: Sequence[NvmlGpu]) -> int:
    """Tell how many links each has to have up, which is 0 where the design or the use leaves that open."""
    bus, board = seen[Bus], board_rules.BOARDS.get(device_id)
    modes = {gpu["readings"]["virtualization"] for gpu in gpus}
    cards = [card for card in bus.gpus if card.device_id == device_id]
    if not board or "host" in modes or any(card.is_passed_through or card.is_excluded for card in cards):
        return 0
    if len(cards) < (board.gpus_of_whole_vm if "guest" in modes else board.fewest_gpus):
        return 0
    peers = {link["peer"] for gpu in gpus for link in gpu["nvlinks"]}
    if bus.nvswitches or "switch" in peers or any(gpu["health"]["fabric"] for gpu in gpus):
        return board.links
    # Wired to each other, they lose their links to a GPU in MIG mode, which one that is hidden from us may be.
    is_whole = len(gpus) == len(cards) and not any(map(_is_partitioned, gpus))
    return board.links if is_whole and not board.needs_switch else 0


def _judge_count(seen: Seen, device_id: str, gpus: Sequence[NvmlGpu]) -> Iterator[Finding]:
    due = _links_due(seen, device_id, gpus)
    short = sorted((gpu for gpu in gpus if _up(gpu) < due and not _is_partitioned(gpu)), key=_up)
    if not short:
        return
    fewest = _up(short[0])
    peers = {link["peer"] for gpu in gpus for link in gpu["nvlinks"] if link["active"]}
    evidence = some(map(_counted, short))
    if peers == {"gpu"} and sum(due - _up(gpu) for gpu in short[1:]) == due - fewest and len(short) > 2:
        short = short[:1]  # the others lack just the far ends of its links
    addresses = [gpu["bus_id"] for gpu in short]
    count = fewest if all(_up(gpu) == fewest for gpu in short) else f"as few as {fewest}"
    summary = f"{board_rules.named(addresses)} {count} of {due} NVLinks up"
    if len(short) == len(gpus) > 1 and peers != {"gpu"}:
        fix = "As all GPUs lack links, suspect an NVSwitch: see Fabric Manager's log. Power-cycle the idle node."
    else:
        fix = "On the idle node, reset all GPUs, or reboot. If the links stay down, have the GPU reseated or replaced."
    yield Finding("nvlink.down", ERROR, summary, evidence, fix, gpus=addresses)


def _counted(gpu: NvmlGpu) -> str:
    down = ", ".join(map(str, _down(gpu)))
    return f"{gpu['bus_id']}: {_up(gpu)} up" + (f"; down: {down}" if down else ", and NVML lists no others")


def _judge_errors(seen: Seen, gpu: NvmlGpu) -> Iterator[Finding]:
    if found := counter_rules.too_fast(seen, gpu, "link_recoveries", "link_damage", "link_replays"):
        address = gpu["bus_id"]
        summary = f"the NVLinks of GPU {address} gather errors"
        fix = (
            f"`nvidia-smi nvlink -e -i {address}` names the link. On the idle node, reset all GPUs, or reboot. "
            "If it recurs, have the GPU or its bridge reseated or replaced."
        )
        yield Finding("nvlink.errors", found[0].severity, summary, [one.evidence for one in found], fix, gpus=[address])


def _judge_fabric_health(gpu: NvmlGpu) -> Iterator[Finding]:
    mask, address = gpu["readings"]["fabric_health"], gpu["bus_id"]
    signs = [sign for bit, sign in _FABRIC_SIGNS.items() if mask >> bit & 0x3 == 1]
    if (code := mask >> _CONFIGURATION_BIT & 0xF) > _CONFIGURED_WELL:
        signs.insert(0, (ERROR, f"its configuration is incorrect, with code {code}"))
    if signs:
        summary = f"the NVLink fabric is not healthy at GPU {address}"
        fix = f"See Fabric in `nvidia-smi -q -i {address}`, and the switches' logs. If it stays, reset the idle GPU."
        yield Finding("nvlink.degraded", signs[0][0], summary, [text for _rank, text in signs], fix, gpus=[address])
