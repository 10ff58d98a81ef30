"""What retire.yml and remove.yml know of each host of the cluster."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Standing:
    address: str = ""  # in the inventory
    is_reached: bool = False  # without that, the rest is not known
    node: str = ""  # Slurm's name for it, if it is a node
    is_defined: bool = False  # as that node, by its own slurm.conf
    is_configless: bool = False
    has_job_modes: bool = False
    copies: dict[str, str] = field(default_factory=dict)  # the digest of what each of its files means
    ours: list[str] = field(default_factory=list)  # those that stand as we wrote them, and were otherwise before
    holder: dict[str, Any] = field(default_factory=dict)  # of its lock


def by_node(hosts: Mapping[str, Standing]) -> dict[str, str]:
    """Name the host of each node, as far as the hosts have said."""
    return {standing.node: name for name, standing in hosts.items() if standing.node}
