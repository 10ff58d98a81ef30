"""Finds faults in daemon.json that stop Docker, most of which `dockerd --validate` passes."""

from __future__ import annotations

import ipaddress
import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ..._base.data import KeyPath, Table, is_exactly, show
from ..._system.flag_text import Flag, flag_values
from .merge_rules import field

_TYPES: dict[type, str] = {
    bool: "debug experimental icc init ip-forward ip-masq ip6tables iptables ipv6 live-restore no-new-privileges "
    "raw-logs rootless selinux-enabled tls tlsverify userland-proxy",
    int: "max-concurrent-downloads max-concurrent-uploads max-download-attempts mtu shutdown-timeout",
    str: "bip bridge cgroup-parent containerd data-root default-cgroupns-mode default-ipc-mode default-runtime "
    "exec-root fixed-cidr fixed-cidr-v6 group log-driver log-level metrics-addr storage-driver userns-remap",
    list: "authorization-plugins cdi-spec-dirs default-address-pools dns dns-opts dns-search exec-opts hosts "
    "insecure-registries labels node-generic-resources registry-mirrors storage-opts",
    dict: "builder default-network-opts default-ulimits features log-opts proxies runtimes",
}
_TYPE_OF = {key: kind for kind, keys in _TYPES.items() for key in keys.split()}
_ITEM_TYPES: dict[str, type] = {
    **dict.fromkeys(_TYPES[list].split(), str),
    **dict.fromkeys(("default-address-pools", "default-ulimits", "runtimes"), dict),
    "log-opts": str,
    "features": bool,
}
_TYPE_NAMES = {bool: "true or false", int: "a whole number", str: "a quoted string", list: "a list", dict: "a mapping"}
SHORT_FLAGS = {
    "b": "bridge",
    "D": "debug",
    "G": "group",
    "H": "host",
    "l": "log-level",
    "p": "pidfile",
    "s": "storage-driver",
}
# A flag that can be repeated has the plural as its key.
_REPEATABLE_FLAGS = frozenset(
    "authorization-plugin cdi-spec-dir default-address-pool default-network-opt default-ulimit dns-opt exec-opt "
    "host host-gateway-ip label log-opt node-generic-resource storage-opt".split()
)
_FLAG_KEYS = {"insecure-registry": "insecure-registries", "registry-mirror": "registry-mirrors", "feature": "features"}
_OTHER_KEYS = frozenset(
    "allow-direct-routing allow-nondistributable-artifacts api-cors-header bip6 bridge-accept-fwmark cluster-advertise "
    "cluster-store cluster-store-opts containerd-namespace containerd-plugins-namespace cpu-rt-period cpu-rt-runtime "
    "cri-containerd default-gateway default-gateway-v6 default-shm-size default-stop-timeout firewall-backend "
    "host-gateway-ip host-gateway-ips init-path ip ip-forward-no-drop log-format min-api-version "
    "network-control-plane-mtu network-diagnostic-port no-proxy nri-opts oom-score-adjust pidfile seccomp-profile "
    "swarm-default-advertise-addr tlscacert tlscert tlskey userland-proxy-path".split()
)
_ULIMITS = "as core cpu data fsize locks memlock msgqueue nice nofile nproc rss rtprio rttime sigpending stack".split()


class Fault(NamedTuple):
    key: KeyPath
    message: str


def flag_runtimes(unit_flags: Sequence[Flag]) -> dict[str, str]:
    pairs = (value.partition("=") for value in flag_values(unit_flags, "add-runtime"))
    return {name: path for name, _separator, path in pairs}


def first_fault(config: Table, unit_flags: Sequence[Flag]) -> Fault | None:
    # The later checks rely on the types that the first one ensures.
    checks = (
        _shapes(config),
        _clashes(config, unit_flags),
        _runtimes(config, unit_flags),
        _options(config),
        _ulimits(config),
    )
    return next((fault for check in checks for fault in check), None)


def unknown_keys(config: Table) -> list[str]:
    return [key for key in config if key not in _TYPE_OF and key not in _OTHER_KEYS]


def _shapes(config: Table) -> Iterator[Fault]:
    for key, value in config.items():
        usual = key.lower().replace("_", "-").strip()
        if key != usual:
            yield Fault((key,), f"Docker does not know the key {key!r}. Spell it {usual!r}.")
        if value is None or key not in _TYPE_OF:
            continue
        yield from _mistyped((key,), value, _TYPE_OF[key])
        if key in _ITEM_TYPES:
            for name, item in value.items() if isinstance(value, dict) else enumerate(value):
                yield from _mistyped((key, name), item, _ITEM_TYPES[key])


def _mistyped(path: KeyPath, value: Any, kind: type) -> Iterator[Fault]:
    if not is_exactly(value, kind):
        yield Fault(path, f"{show(path)} is {json.dumps(value)[:60]}. Docker needs {_TYPE_NAMES[kind]} there.")


def _clashes(config: Table, unit_flags: Sequence[Flag]) -> Iterator[Fault]:
    keys: dict[str, KeyPath] = {key: (key,) for key in config}
    keys.update({key: ("proxies", key) for key in config.get("proxies") or {}})
    for flag in unit_flags:
        plural = f"{flag.name}s" if flag.name in _REPEATABLE_FLAGS else _FLAG_KEYS.get(flag.name, "")
        if path := keys.get(plural) or keys.get(flag.name):
            yield Fault(
                path,
                f"{show(path)} is also set by the flag {flag.spelling} ({flag.origin}). Docker does not start with "
                "both, even where they agree. Keep one of them.",
            )


def _runtimes(config: Table, unit_flags: Sequence[Flag]) -> Iterator[Fault]:
    runtimes = config.get("runtimes") or {}
    for name, runtime in runtimes.items():
        if name == "runc":
            yield Fault(("runtimes", name), "Docker reserves the runtime name runc. Choose another.")
        if bool(field(runtime, "path")) == bool(field(runtime, "runtimeType")):
            yield Fault(("runtimes", name), f"runtime {name} needs either path or runtimeType. Give it exactly one.")
    defined = {"runc", *runtimes, *flag_runtimes(unit_flags)}
    for default in filter(None, (config.get("default-runtime"), *flag_values(unit_flags, "default-runtime"))):
        # A name with dots is a containerd shim, which needs no definition.
        if default not in defined and "." not in default:
            yield Fault(("default-runtime",), f"the default runtime {default} is not defined. Add it under runtimes.")


def _options(config: Table) -> Iterator[Fault]:
    drivers = set()
    for option in config.get("exec-opts") or []:
        name, equals, value = (part.strip() for part in option.partition("="))
        if not equals or (name.lower() == "native.cgroupdriver" and value not in ("cgroupfs", "systemd")):
            yield Fault(("exec-opts",), f"{option!r} is not valid. Write native.cgroupdriver=systemd or =cgroupfs.")
        if name.lower() == "native.cgroupdriver":
            drivers.add(value)
    if len(drivers) > 1:
        yield Fault(
            ("exec-opts",), "two cgroup drivers are named, and Docker versions differ on which counts. Keep one."
        )
    if config.get("bip") and config.get("bridge"):
        yield Fault(("bip",), "Docker does not start with both bip and bridge. Keep one.")
    networks = [("bip", config["bip"])] if config.get("bip") else []
    networks += [("default-address-pools", field(pool, "base")) for pool in config.get("default-address-pools") or []]
    for key, network in networks:
        if not _is_cidr(network):
            yield Fault(
                (key,), f"{key}: {network!r} is not an address with a prefix length. Write it like 10.200.0.1/24."
            )


def _ulimits(config: Table) -> Iterator[Fault]:
    """Find the faults with which Docker starts, and then no container does."""
    for key, limit in (config.get("default-ulimits") or {}).items():
        path = ("default-ulimits", key)
        soft, hard = field(limit, "Soft") or 0, field(limit, "Hard") or 0
        if field(limit, "Name") not in _ULIMITS:
            yield Fault(path, f"ulimit {key} needs a Name that is one of {', '.join(_ULIMITS)}.")
        if not is_exactly(soft, int) or not is_exactly(hard, int):
            yield Fault(path, f"ulimit {key} needs whole numbers for Soft and Hard; -1 is unlimited.")
        if hard != -1 and (soft == -1 or soft > hard):
            yield Fault(path, f"ulimit {key} has Soft above Hard. Raise Hard.")


def _is_cidr(text: Any) -> bool:
    try:
        ipaddress.ip_interface(str(text))
    except ValueError:
        return False
    return "/" in str(text)
