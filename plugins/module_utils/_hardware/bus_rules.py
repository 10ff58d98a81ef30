"""PCIe links on the way to a GPU: their width and their replays. Speed is not judged, as an idle GPU lowers it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .._system.check_rules import ERROR, WARNING, Finding, Judgement, Severity, Unchecked
from .._system.fact_types import NvmlGpu
from .._system.seen_rules import Seen
from . import board_rules, counter_rules
from .seen_rules import Hardware, Port

_HYPERVISORS = ("1b36", "1af4", "15ad", "1414")  # the vendors of emulated ports, which show where NVML is not told
_RESEAT = "Once the node is idle, power-cycle it. If the fault stays, have {} reseated, with any riser or cable."


class _Link(NamedTuple):
    lower: str  # the address of the end that is nearer to the GPU
    upper: str  # empty if no port shows
    width: int
    due: int  # 0 if an end does not say
    depth: int  # 0 is the GPU's own


def judge(seen: Seen) -> Judgement:
    behind: dict[tuple[str, Severity], list[tuple[str, _Link]]] = {}
    for device_id, gpus in board_rules.by_device_id(seen).items():
        if device_id in board_rules.JOINED_TO_GRACE:
            continue
        links = {gpu["bus_id"]: list(_links(gpu, seen[Hardware].paths.get(gpu["bus_id"], []))) for gpu in gpus}
        of_all = [link for own in links.values() for link in own]
        for gpu in gpus:
            for link in links[gpu["bus_id"]]:
                if severity := _severity(link, of_all, gpu, is_on_board=device_id in board_rules.BOARDS):
                    behind.setdefault((link.lower, severity), []).append((gpu["bus_id"], link))
    for (_lower, severity), pairs in behind.items():
        yield _narrow(pairs[0][1], severity, [address for address, _link in pairs])
    for gpu in board_rules.answering(seen):
        yield from _judge_replays(seen, gpu)
    if fault := seen[Hardware].samples_fault:
        yield Unchecked(f"the growth of replays, since {fault}")


def _links(gpu: NvmlGpu, path: Sequence[Port]) -> Iterator[_Link]:
    """A path alternates between links and the insides of switches. A guest cannot see what its slot was built for."""
    if gpu["readings"]["virtualization"] == "guest" or any(port.vendor in _HYPERVISORS for port in path):
        return
    health = gpu["health"]
    for depth, lower in enumerate(path[::2]):
        upper = path[2 * depth + 1 : 2 * depth + 2]
        limits = [path[0].max_width, lower.max_width, *(port.max_width for port in upper)]
        width = lower.width
        if depth == 0:
            limits.append(health["pcie_max_width"] or path[0].max_width)
            if awake := health["pcie_width"]:  # NVML has woken a GPU that sysfs may have found asleep
                width = max(width, awake)
        if width and (upper or depth == 0):
            yield _Link(lower.address, upper[0].address if upper else "", width, min(limits), depth)


def _severity(link: _Link, of_all: Sequence[_Link], gpu: NvmlGpu, *, is_on_board: bool) -> Severity | None:
    if link.width >= link.due:
        return None
    if board_rules.is_for_desktops(gpu):  # some of them narrow their link when idle
        is_idle = counter_rules.is_idle(gpu["readings"])
        return WARNING if link.width * 4 <= link.due and not is_idle else None
    if link.width * 4 <= link.due:
        return ERROR
    # Risers often wire half of what their port announces. Only a like link that runs wider speaks against that.
    if any((other.depth, other.due) == (link.depth, link.due) and other.width > link.width for other in of_all):
        return ERROR if is_on_board and link.depth == 0 else WARNING
    return None


def _narrow(link: _Link, severity: Severity, addresses: list[str]) -> Finding:
    summary = f"{board_rules.named(addresses)} a PCIe link at x{link.width} instead of x{link.due}"
    if link.depth:
        place, part = f"the link between the switch {link.lower} and the port {link.upper}", "the switch's board"
    else:
        place, part = f"the link of {link.lower}" + (f" to the port {link.upper}" if link.upper else ""), "the GPU"
    evidence = [f"{place} runs at x{link.width}, and can do x{link.due}"]
    return Finding("pcie.narrow", severity, summary, evidence, _RESEAT.format(part), gpus=addresses)


def _judge_replays(seen: Seen, gpu: NvmlGpu) -> Iterator[Finding]:
    for growth in counter_rules.too_fast(seen, gpu, "pcie_replays"):
        address = gpu["bus_id"]
        summary = f"the PCIe link of GPU {address} keeps sending packets again"
        fix = _RESEAT.format("the GPU")
        yield Finding("pcie.replays", growth.severity, summary, [growth.evidence], fix, gpus=[address])
