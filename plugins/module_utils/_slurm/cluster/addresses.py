"""Finds how the controller and a host that is new to slurm.conf reach each other."""

from __future__ import annotations

import ipaddress
import socket
from dataclasses import replace

from ..._base.errors import GpufleetError
from .host_rules import Host

_REMEDY = "so no file of Slurm's was changed. Put the name into DNS or /etc/hosts"


def with_needed_address(host: Host) -> Host:
    """Keep a host's address only if the site has set it, or if its name leads to no other machine."""
    if host.settings.address or "nodeaddr" in map(str.lower, host.settings.node_settings):
        return host
    by_name, given = _addresses(host.host_name), _addresses(host.address)
    if any(map(_leaves_the_machine, by_name)):
        # The controller may be alone in knowing its own name, and the same address cannot be wrong.
        return host if host.is_controller and host.address in by_name else replace(host, address="")
    if any(map(_leaves_the_machine, given)):
        return host
    if by_name and host.is_controller:  # enough for a cluster of one machine
        return replace(host, address="")
    names = " or ".join(dict.fromkeys((host.host_name, host.address)))
    raise GpufleetError(
        f"Slurm's controller finds no address for {names}, {_REMEDY}, or set slurm_gpu_address for {host.name}."
    )


def check_controller_is_known(node: str, controller: str) -> None:
    """Refuse a joining node that cannot resolve the controller's name."""
    if not _addresses(controller):
        raise GpufleetError(
            f"{node} finds no address for Slurm's controller, {controller}, {_REMEDY}. In a new cluster, you can "
            "instead set slurm_gpu_address for Slurm's controller."
        )


def _addresses(name: str) -> list[str]:
    try:
        return [str(found[4][0]) for found in socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)]
    except (OSError, UnicodeError):
        return []


def _leaves_the_machine(address: str) -> bool:
    parsed = ipaddress.ip_address(address)
    return not (parsed.is_loopback or (parsed.version == 6 and parsed.is_link_local))
