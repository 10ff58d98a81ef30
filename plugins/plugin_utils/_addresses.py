"""Addresses for new nodes, from one of Bright's networks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..module_utils._base.errors import GpufleetError


def for_new_nodes(names: Sequence[str], network: Mapping[str, str], used: Sequence[str]) -> dict[str, str]:
    """The lowest that are free, outside the range that booting nodes borrow from."""
    try:
        import netaddr
    except ImportError as error:
        raise GpufleetError("New nodes need netaddr on the controller. Run: pip install netaddr") from error
    try:
        whole = netaddr.IPNetwork(f"{network['baseaddress']}/{network['netmaskbits']}")
        taken = netaddr.IPSet(filter(None, [*used, network["gateway"]]))
        taken.add(netaddr.IPRange(network["dynamicrangestart"] or "0.0.0.0", network["dynamicrangeend"] or "0.0.0.0"))
    except (netaddr.AddrFormatError, ValueError) as error:
        raise GpufleetError(f"Bright's network {network['name']} has an address that is not valid: {error}") from error
    given = dict(zip(names, (str(address) for address in whole.iter_hosts() if address not in taken)))
    if len(given) < len(names):
        raise GpufleetError(f"{whole} has {len(given)} free addresses for {len(names)} new nodes. Set bright_network.")
    return given
