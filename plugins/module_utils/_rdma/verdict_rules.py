"""The judge of the check rdma. What a whole cluster has alike is a warning, since draining all of it mends nothing."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from .._system import rdma_direct_rules
from .._system.check_rules import WARNING, Absent, Finding, Judgement, Unchecked
from .._system.rdma_rules import INFINIBAND, Port, Rail
from .._system.seen_rules import Bus, Seen
from . import history_rules, link_rules
from .seen_rules import Rdma

_FAST = 100  # Gb/s, from which Ethernet that is on no GPU's switch may still be meant for jobs
_WITHOUT_GPUDIRECT = ("GeForce", "TITAN")
_MEMLOCK = {
    "slurmd": (
        "slurmd's jobs",
        "Run the role gpu_fabric, and do what it reports as pending. Or give slurmd.service LimitMEMLOCK=infinity, "
        "and restart slurmd.",
    ),
    "job": (
        "this job",
        "A job takes the limit of the shell that submitted it. In Slurm, set PropagateResourceLimitsExcept=MEMLOCK. "
        "In Docker, add --ulimit memlock=-1.",
    ),
}


def judge(seen: Seen) -> Judgement:
    found = seen[Rdma]
    if found.network.has_efa:
        yield Unchecked("the node has EFA, which is left to AWS's own software")
        return
    every = found.network.rails if seen.request.rails else history_rules.rails_with_known(found)
    own = {card.bus_id for card in seen.cards}
    rails = [rail for rail in every if not rail.gpus or own.intersection(rail.gpus)]  # the others serve guests
    working = [rail.port for rail in rails if rail.port.is_active]
    remarks = [*link_rules.judge(seen, rails), *map(Unchecked, found.unread)]
    if found.network.doubt and (fast := [port for port in found.network.ports if _may_serve_jobs(port)]):
        remarks.append(Unchecked(f"which ports are rails, since {found.network.doubt}. Name them in gpufleet_rails"))
        working = working or fast
    if working:
        remarks += [*_gpudirect(seen, working), *_acs(found, rails), *_locked_memory(found)]
    yield from remarks if remarks or working else [Absent()]


def _may_serve_jobs(port: Port) -> bool:
    return port.may_be_rail and port.is_active and (port.link_layer == INFINIBAND or port.rate >= _FAST)


def _gpudirect(seen: Seen, working: Sequence[Port]) -> Iterator[Finding]:
    bus = seen[Bus]
    is_for_desktops = all(any(word in (card.model or "") for word in _WITHOUT_GPUDIRECT) for card in seen.cards)
    if not bus.loaded or is_for_desktops or not any(port.bus_id for port in working):  # Soft-RoCE has no DMA
        return
    if not rdma_direct_rules.way(bus.loaded.modules, bus.kernel, has_peer_module=seen[Rdma].has_peer_module):
        evidence = [
            f"DMA-BUF does not work, since {rdma_direct_rules.dma_buf_obstacle(bus.loaded.modules, bus.kernel)}",
            "nvidia_peermem is not loaded",
        ]
        summary = "there is no GPUDirect RDMA, so data between nodes goes through the host's memory"
        fix = "Use the open modules on Linux 5.12 or newer, or load nvidia-peermem, as the role gpu_fabric does."
        yield Finding("rdma.no_gpudirect", WARNING, summary, evidence, fix)


def _acs(found: Rdma, rails: Sequence[Rail]) -> Judgement:
    if (ports := found.redirecting) is None:
        yield Unchecked("ACS, which only root can read")
    elif own := [rail for rail in rails if rail.port.is_active and rail.port.name in ports]:
        summary = f"{link_rules.subject(own, 'reaches its GPU', 'reach their GPUs')} only by the processor, due to ACS"
        evidence = [f"{link_rules.described(rail)}: {', '.join(ports[rail.port.name])} redirect" for rail in own]
        fix = "Turn ACS off in the BIOS, and the IOMMU if Linux turns ACS on again. `lspci -vvv` shows it as ACSCtl."
        yield link_rules.about(own, "acs", WARNING, (summary, evidence, fix))


def _locked_memory(found: Rdma) -> Iterator[Finding]:
    """slurmd's comes first, since no job can have more."""
    for whose, (who, fix) in _MEMLOCK.items():
        if (limit := found.locked_memory.get(whose)) is not None:
            summary = f"{who} may lock only {limit >> 10} KiB of memory, so RDMA can fail to register its buffers"
            yield Finding("rdma.memlock", WARNING, summary, [f"its Max locked memory is {limit} bytes"], fix)
            return
