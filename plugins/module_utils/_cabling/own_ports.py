"""The InfiniBand ports by which a node is found on the fabric."""

from __future__ import annotations

from typing import Any

from .._system import rdma
from .._system.rdma_rules import INFINIBAND, Port
from .._system.settings import SharedSettings


def describe(shared: SharedSettings) -> dict[str, list[dict[str, Any]]]:
    """List its rails, or without any its ports that have a link. Each has the fields of a HostPort but `host`."""
    network = rdma.network_in_time(shared.rails)
    found: list[tuple[int | None, Port]] = [(rail.number, rail.port) for rail in network.rails]
    if not found:
        found = [(None, port) for port in network.ports if port.may_be_rail and port.has_link]
    return {
        "ports": [
            {"rail": rail, "guid": port.guid, "device": port.device, "port": port.number, "is_up": port.has_link}
            for rail, port in found
            if port.link_layer == INFINIBAND and port.guid
        ]
    }
