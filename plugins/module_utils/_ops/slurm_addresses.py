"""How the controller is to reach a host that is new to slurm.conf."""

from __future__ import annotations

import socket

from .._errors import GpufleetError
from .._rules.slurm_nodes import Host


def with_needed_address(host: Host) -> Host:
    """Slurm is given an address only for a name that does not resolve, or does so to loopback alone."""
    by_name = _addresses(host["host_name"])
    if not all(map(_is_loopback, by_name)):
        return {**host, "address": ""}
    given = _addresses(host["address"])
    if by_name and all(map(_is_loopback, given)):  # a cluster of one machine
        return {**host, "address": ""}
    if not given and "nodeaddr" not in map(str.lower, host["node_settings"]):
        names = " or ".join(dict.fromkeys((host["host_name"], host["address"])))
        raise GpufleetError(
            f"The controller finds no address for {names}, so no file of Slurm's was changed. Put the name into DNS "
            f"or /etc/hosts, or set slurm_gpu_address for {host['name']}."
        )
    return host


def _addresses(name: str) -> list[str]:
    try:
        return [str(found[4][0]) for found in socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)]
    except (OSError, UnicodeError):
        return []


def _is_loopback(address: str) -> bool:
    return address.startswith("127.") or address == "::1"
