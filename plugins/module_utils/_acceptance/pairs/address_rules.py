"""Where a partner reaches a node: its IPv4 address for the meeting, and the GID of a RoCE rail."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Sequence
from typing import NamedTuple

from ..._base.errors import GpufleetError

# Every node has the same address on these, or none that others can reach.
_OF_THE_NODE_ALONE = ("docker", "br-", "virbr", "cni", "podman", "flannel", "kube-", "nodelocaldns", "usb", "lo")


class Address(NamedTuple):
    interface: str
    address: str
    network: str


class Gid(NamedTuple):
    number: int
    value: str
    kind: str  # such as "RoCE v2"


def addresses(shown: str) -> list[Address]:
    """Read `ip -o -4 address show`."""
    rows = re.findall(r"^\d+: +(\S+) +inet ([\d.]+)(/\d+)?.* scope global", shown, re.M)
    return [Address(name, own, str(ipaddress.ip_interface(own + length).network)) for name, own, length in rows]


def chosen(found: Sequence[Address], routes: str, named: str, ansibles: str) -> Address:
    """Take the one that the site has `named`, or Ansible's, or that of the default route, or the only one."""
    if named:
        if own := [one for one in found if one.address == named]:
            return own[0]
        have = ", ".join(one.address for one in found) or "none"
        raise GpufleetError(f"gpufleet_accept_address is {named!r}. Set it to an IPv4 address of this node: {have}.")
    usable = [one for one in found if not one.interface.startswith(_OF_THE_NODE_ALONE)]
    outward = re.findall(r"^default .*?\bdev (\S+)", routes, re.M)[:1]
    likely = [one for one in found if one.address == ansibles] or [one for one in usable if one.interface in outward]
    if likely or len(usable) == 1:
        return (likely or usable)[0]
    have = f"the addresses {', '.join(one.address for one in usable)}, and no default route" if usable else "no address"
    raise GpufleetError(
        f"The node has {have} in IPv4. Set gpufleet_accept_address to the address at which its partners can reach it."
    )


def gid_index(gids: Sequence[Gid]) -> int | None:
    """Prefer RoCE v2, which routers pass, and in it an IPv4 address, then a global IPv6 one. Indexes differ by node."""

    def rank(gid: Gid) -> tuple[bool, bool, bool, int]:
        is_ipv4 = gid.value.startswith("0000:0000:0000:0000:0000:ffff:")
        is_local = gid.value.startswith("fe80:") or (is_ipv4 and gid.value[30:34] == "a9fe")
        return "v2" not in gid.kind, is_local, not is_ipv4, gid.number

    in_use = [gid for gid in gids if gid.kind and gid.value.removeprefix("fe80").strip("0:")]
    return min(in_use, key=rank).number if in_use else None
