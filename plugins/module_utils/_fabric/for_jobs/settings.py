"""The variables gpu_fabric_* that shape what a job finds."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

from ..._base.settings import Settings, option


@dataclass(frozen=True)
class JobSettings(Settings):
    ROLE: ClassVar[str] = "gpu_fabric"
    PREFIX: ClassVar[str] = "gpu_fabric_"

    unlimited_memlock: bool = option(True, "Whether jobs and containers may lock any amount of memory, as RDMA needs.")
    cdi: bool = option(True, "Whether to keep a CDI spec, by which a container can ask for the RDMA devices.")
    nccl_conf: bool = option(False, "Whether to name the rails in /etc/nccl.conf. A key that the site has set stays.")
    nccl_socket_interfaces: list[str] = option(
        [], "For that file, the exact names of the interfaces over which NCCL's ranks find each other."
    )
    nccl_settings: dict[str, Any] = option({}, "Further keys for /etc/nccl.conf, such as C(NCCL_IB_GID_INDEX).")
    imex_group: str = option(
        "", "The inventory's group of the nodes that share this node's NVLink domain. It gives IMEX its list of nodes."
    )
    imex_address: str = option(
        "", "This node's address in IMEX's list of nodes. Empty takes ansible_host, or else its name."
    )
    imex_nodes: list[str] = option([], "The list's addresses in their order, in place of a group.")
    imex_replace: bool = option(False, "Whether to replace a list that the site has written, where it differs.")
    imex_restart: bool = option(
        False, "Whether to restart nvidia-imex for a new list, on a node with no work. Drain the whole domain first."
    )
