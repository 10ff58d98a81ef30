"""Finds Docker networks that would shadow the site's."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ..module_utils._base.errors import GpufleetError
from ..module_utils._editors import json_text
from ..module_utils._engines.docker.merge_rules import field

Named = tuple[Any, str]  # an address, and where it comes from
_DOCKER_INTERFACE = re.compile(r"docker0|docker_gwbridge|br-[0-9a-f]{12}")
_SHORTEST_PREFIX = 8  # shorter ones are default routes, as VPNs write them
_POOLS = "default-address-pools"
_BUILT_IN = {
    "bip": "172.17.0.1/16",
    _POOLS: [{"base": base} for base in ("172.18.0.0/15", "172.20.0.0/14", "172.24.0.0/13", "192.168.0.0/16")],
}


def overlaps(
    settings: Mapping[str, Any], routes: str, site_networks: Sequence[str], daemon_json: str = ""
) -> dict[str, list[str]]:
    """Describe the overlaps of the networks that are `asked` for, and of those that are `standing` in Docker."""
    try:
        present = json_text.parse(daemon_json)
    except GpufleetError:
        present = {}  # the editor reports that, with the place
    declared = [(network, "gpu_runtime_site_networks") for network in site_networks]
    # Docker keeps its own choices clear of the node's routes, but knows nothing of the networks beyond a gateway.
    standing = {key: value for key, value in {**_BUILT_IN, **present}.items() if key not in settings}
    if _POOLS in present:  # the asked pools are added to these
        standing[_POOLS] = present[_POOLS]
    return {
        "asked": _overlaps(_docker_networks(settings), [*declared, *_routed_networks(routes)]),
        "standing": _overlaps(_docker_networks(standing), declared),
    }


def _overlaps(docker: Iterable[Named], site: Iterable[Named]) -> list[str]:
    try:
        from netaddr import AddrFormatError, IPNetwork
    except ImportError:
        return [
            "The Ansible controller's Python lacks netaddr, so Docker's networks cannot be checked for overlaps with "
            "yours. Run: pip install netaddr"
        ]

    faults = []

    def parsed(named: Iterable[Named]) -> Iterator[tuple[IPNetwork, str]]:
        for address, origin in named:
            try:
                yield IPNetwork(str(address)), origin
            except (AddrFormatError, ValueError):
                faults.append(f"{address!r} ({origin}) is not a network. Write it like 10.20.0.0/16.")

    others = list(parsed(site))
    for network, key in parsed(docker):
        faults += [
            f"Docker's {key} {network} overlaps {other} ({origin}), which the node could then no longer reach. "
            f"In gpu_runtime_docker_settings, give {key} a range that the site does not use."
            for other, origin in others
            if network.version == other.version and network.first <= other.last and other.first <= network.last
        ]
    return faults


def _docker_networks(settings: Mapping[str, Any]) -> Iterator[Named]:
    yield from ((settings[key], key) for key in ("bip", "bip6", "fixed-cidr", "fixed-cidr-v6") if settings.get(key))
    pools = settings.get(_POOLS) or []
    yield from ((field(pool, "base") or pool, _POOLS) for pool in (pools if isinstance(pools, list) else [pools]))


def _routed_networks(routes: str) -> Iterator[Named]:
    for route in json.loads(routes or "[]"):
        target = route.get("dst", "default")
        interface = route.get("dev", "")
        is_specific = target != "default" and int(target.partition("/")[2] or 32) >= _SHORTEST_PREFIX
        if is_specific and route.get("type", "unicast") == "unicast" and not _DOCKER_INTERFACE.fullmatch(interface):
            yield target, f"a route on {interface}" if interface else "a route"
