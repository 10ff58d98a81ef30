"""What the controller in charge says of the cluster."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

Loaded = Mapping[str, Mapping[str, str]]
JOINING = "gpufleet join: "  # starts the reason of a node that is drained until it can run a job


@dataclass(frozen=True)
class Running:
    is_up: bool = False
    jobs: Sequence[str] = ()  # the id of each, and the features that it asks for
    settings: Mapping[str, str] = field(default_factory=dict)
    nodes: Loaded = field(default_factory=dict)
    partitions: Loaded = field(default_factory=dict)

    @property
    def is_idle(self) -> bool:
        return self.is_up and not self.jobs

    @property
    def dynamic_nodes(self) -> list[str]:
        return [name for name, node in self.nodes.items() if "DYNAMIC_NORM" in node["State"]]

    @property
    def busy_nodes(self) -> list[str]:
        return [name for name, node in self.nodes.items() if is_busy(node)]


def is_busy(node: Mapping[str, str]) -> bool:
    return bool(re.search("ALLOC|MIX|COMPLETING", node["State"]))


def is_responding(node: Mapping[str, str]) -> bool:
    return not re.search(r"UNKNOWN|NOT_RESPONDING|FUTURE|POWERED_DOWN|\*", node["State"])


def is_out_of_service(node: Mapping[str, str]) -> bool:
    """Say whether a node takes no new job. One that is only powered down is woken for one."""
    return bool(re.search(r"DRAIN|(?<![A-Z_])DOWN|FAIL|INVALID|NOT_RESPONDING|\*", node["State"]))


def is_out_by_slurm(node: Mapping[str, str]) -> bool:
    """Say whether a node is out for a reason of Slurm's own, and not an administrator's."""
    return node.get("Reason", "").startswith(("gres/", "Low ", "Not responding", "Node unexpectedly rebooted"))


def is_joining(node: Mapping[str, str]) -> bool:
    return node.get("Reason", "").startswith(JOINING)


def reason_of(node: Mapping[str, str]) -> str:
    """Give a node's reason without the user and the time, which Slurm adds."""
    return re.sub(r" \[[^\[\]]*\]$", "", node.get("Reason", ""))


def other_hash(settings: Mapping[str, str]) -> str | None:
    """Give the hash of the controller's slurm.conf, which it tells only to a command that read another text."""
    match = re.search(r"Slurmctld=(\w+)", settings.get("hash_val", ""))
    return match[1] if match else None
