"""Decides which ports NCCL_IB_HCA names. A fault of today must not take a rail from tomorrow's jobs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..._system.rdma_rules import Network
from . import nccl_text


class Choice(NamedTuple):
    ports: list[str]  # with none, the key is left out, and NCCL chooses
    notices: Sequence[str] = ()
    doubt: str = ""  # why there are none, where the node has RDMA devices


def choose(network: Network, earlier: Sequence[str]) -> Choice:
    """Take the rails, up or down. Of our `earlier` list, keep what NCCL passes over today anyway."""
    if network.has_efa or not network.ports:
        return Choice(list(earlier))
    if network.doubt or not network.rails:  # a part of them would keep NCCL from the rest
        return Choice(list(earlier), doubt=network.doubt or "no rail was found")
    rails = [rail.port.name for rail in network.rails]
    if len(rails) > nccl_text.MAX_PORTS:
        return Choice(list(earlier), doubt=f"NCCL takes only {nccl_text.MAX_PORTS} of the {len(rails)} rails")
    active = {port.name for port in network.ports if port.is_active}
    others = [name for name in earlier if name not in rails]
    kept = [name for name in others if name not in active][: nccl_text.MAX_PORTS - len(rails)]
    notices = []
    if kept:
        notices.append(
            f"keeps {', '.join(kept)}, which is missing or down today. If that port is gone for good, name the rails "
            "in gpufleet_rails, or delete that line and run again."
        )
    if dropped := [name for name in others if name not in kept]:
        notices.append(f"no longer names {', '.join(dropped)}, which is no rail now. See the rails in gpu_facts.")
    if not kept and _has_gap([rail.number for rail in network.rails]):
        notices.append("may lack a rail, since their numbers have a gap. One that comes back is added by itself.")
    # In the earlier order while the names are the same, so that a rail's absence changes no byte.
    ports = [*rails, *kept]
    return Choice(list(earlier) if sorted(ports) == sorted(earlier) else ports, notices)


def _has_gap(numbers: Sequence[int]) -> bool:
    """Rails that serve two GPUs each have every second number, which is no gap."""
    steps = {later - number for number, later in zip(numbers, numbers[1:])}
    return numbers[0] != 0 or len(steps) > 1


def disagreement(value: str, rails: Sequence[str], others: Sequence[str]) -> str:
    """Say how the site's NCCL_IB_HCA differs in effect from the rails. `others` are the further ports that are up."""
    sides = {
        "leaves out the rail": [name for name in rails if not nccl_text.takes(value, name)],
        "also takes": [name for name in others if nccl_text.takes(value, name)],
    }
    return " and ".join(f"{verb} {', '.join(names)}" for verb, names in sides.items() if names)
