"""Decides what a running Docker has yet to take from its file, and whether a restart is safe."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ..._base import undo_rules, versions
from ..._base.data import Table, lookup, same
from ..._editors import json_text
from . import runtime_rules
from .merge_rules import exec_option, field

Info = Mapping[str, Any]

# The keys that a reload takes, with Docker's defaults: a reload ignores a deleted key, so it is shown the default.
RELOADABLE: Table = {
    "runtimes": {},
    "default-runtime": "runc",
    "live-restore": False,
    "debug": False,
    "labels": [],
    "registry-mirrors": [],
    "insecure-registries": [],
    "max-concurrent-downloads": 3,
    "max-concurrent-uploads": 5,
    "max-download-attempts": 5,
    "shutdown-timeout": 15,
    "default-shm-size": "64M",
    "default-ipc-mode": "private",
}
# live-restore does not carry containers across a change to these, or Docker ignores the change while they run.
_DISRUPTIVE = frozenset(
    "bip bip6 bridge containerd containerd-namespace containerd-snapshotter data-root default-address-pools "
    "default-gateway default-gateway-v6 exec-root firewall-backend fixed-cidr fixed-cidr-v6 icc ip ip-masq "
    "ip6tables iptables ipv6 mtu storage-driver storage-opts userns-remap".split()
)
_BUILT_IN_RUNTIMES = ("runc", "io.containerd.runc.v2", "io.containerd.runtime.v1.linux")


class Daemon(NamedTuple):
    """A running Docker. `at_start` and `at_reload` are its file as it read it then, or None where that is unknown."""

    info: Info
    at_start: Table | None
    at_reload: Table | None
    flag_runtimes: Collection[str]
    bridge_subnets: Sequence[str]
    next_data_root: str  # where it would keep its data after a restart, with links resolved


def stale_keys(config: Table, keys: Iterable[str], daemon: Daemon) -> set[str]:
    """Find those of `keys` whose value in `config` the daemon does not have. It is asked wherever it can tell."""
    stale = set()
    for key in keys:
        agrees = _agrees(key, config, daemon)
        if agrees is None:
            before = daemon.at_reload if key in RELOADABLE and daemon.at_reload is not None else daemon.at_start
            agrees = before is not None and same(before.get(key), config.get(key))
        if not agrees:
            stale.add(key)
    return stale


def contradicted_keys(config: Table, keys: Iterable[str], daemon: Daemon) -> set[str]:
    return {key for key in keys if _agrees(key, config, daemon) is False}


def disruptive_keys(config: Table, daemon: Daemon, asked: set[str]) -> set[str]:
    """Find the changes that containers would not outlive. A restart takes the site's own unapplied edits too."""
    keys = contradicted_keys(config, _DISRUPTIVE, daemon) | (asked & _DISRUPTIVE)
    if (before := daemon.at_start) is not None:
        keys |= {key for key in _DISRUPTIVE if not same(before.get(key), config.get(key))}
    snapshotter = lookup(config, ("features", "containerd-snapshotter"))
    if snapshotter is not None and snapshotter != ("io.containerd.snapshotter" in str(daemon.info.get("DriverStatus"))):
        keys.add("features.containerd-snapshotter")
    return keys


def without_interim_settings(text: str, final: str, passing: Sequence[str]) -> str:
    """Take out of daemon.json what a run that died had put in for a restart. The site's edits since then stay."""
    if not passing:
        return text
    if text in passing:
        return final
    config = present = json_text.parse(text)
    for shown in reversed(passing):
        config = undo_rules.undo_value(json_text.parse(final), json_text.parse(shown), config)
    return json_text.rewrite(text, present, config)


def in_swarm(info: Info) -> bool:
    return bool(lookup(info, ("Swarm", "LocalNodeState"), "inactive") != "inactive")


def restart_hazard(
    config: Table, info: Info, containers: Sequence[Info], installed_version: str | None, *, has_clients: bool
) -> str | None:
    """Say why live-restore would not carry the running containers across a restart."""
    if in_swarm(info):
        return "this node is in a swarm, where live-restore cannot be used"
    if config.get("live-restore") is False:
        return "daemon.json turns live-restore off"
    if installed_version and versions.parse(installed_version)[:2] != versions.parse(info["ServerVersion"])[:2]:
        return f"a restart would also move Docker from {info['ServerVersion']} to {installed_version}"
    # The container would live, but its `docker run` or `docker exec` would end with an error, and the job with it.
    attached = [
        c for c in containers if c.get("ExecIDs") or c["Config"].get("AttachStdout") or c["Config"].get("AttachStdin")
    ]
    if attached and has_clients:
        return f"a client is attached to {names(attached)}"
    return None


def names(containers: Sequence[Info]) -> str:
    listed = [container["Name"].lstrip("/") for container in containers]
    return ", ".join(listed[:5]) + (f" and {len(listed) - 5} more" if len(listed) > 5 else "")


def _agrees(key: str, config: Table, daemon: Daemon) -> bool | None:
    """Say whether the daemon has this key's value, or give None where `docker info` cannot tell."""
    info = daemon.info
    if key == "data-root":
        remapped = re.sub(r"/\d+\.\d+$", "", info["DockerRootDir"])  # userns-remap adds a level
        return daemon.next_data_root in (info["DockerRootDir"], remapped)
    if key == "bip" and config.get(key):
        wanted = ipaddress.ip_interface(config[key]).network
        return None if any(ipaddress.ip_interface(net).network == wanted for net in daemon.bridge_subnets) else False
    if key == "runtimes":
        return _runtimes_agree(config.get(key) or {}, info.get("Runtimes") or {}, daemon.flag_runtimes)
    if key in ("features", "features.cdi"):
        version = versions.parse(info["ServerVersion"])
        has_cdi = bool(info.get("CDISpecDirs"))
        wants_cdi = runtime_rules.cdi_is_on(config, version) and config.get("cdi-spec-dirs") != []
        agrees = has_cdi == wants_cdi or not runtime_rules.reads_cdi(version)
        return None if agrees and key == "features" else agrees
    if key == "exec-opts":
        driver = exec_option(config, "native.cgroupdriver")
        return info.get("CgroupDriver") in (driver, "none") if driver else None
    value = RELOADABLE.get(key) if config.get(key) is None else config[key]
    return _OBSERVED[key](value, info) if key in _OBSERVED and value not in (None, "") else None


def _runtimes_agree(wanted: Table, present: Table, flag_runtimes: Collection[str]) -> bool:
    def essence(runtime: Any) -> tuple[Any, Any]:
        return field(runtime, "path") or None, field(runtime, "runtimeArgs") or []

    surplus = present.keys() - {*wanted, *flag_runtimes, *_BUILT_IN_RUNTIMES}
    return not surplus and all(name in present and essence(present[name]) == essence(r) for name, r in wanted.items())


def _insecure_agree(wanted: list[str], info: Info) -> bool:
    registries = info.get("RegistryConfig") or {}
    present = {name for name, index in (registries.get("IndexConfigs") or {}).items() if not index.get("Secure")}
    present |= set(registries.get("InsecureRegistryCIDRs") or [])
    always = {"127.0.0.0/8", "::1/128"}
    return present | always == {_registry(entry) for entry in wanted} | always


def _registry(entry: str) -> str:
    name = entry.rpartition("://")[2]
    try:
        return str(ipaddress.ip_network(name, strict=False)) if "/" in name else name
    except ValueError:
        return name


def _bare(urls: Iterable[str] | None) -> set[str]:
    return {url.rstrip("/") for url in urls or []}


_OBSERVED: dict[str, Callable[[Any, Info], bool | None]] = {
    "default-runtime": lambda value, info: info.get("DefaultRuntime") == value,
    "live-restore": lambda value, info: info.get("LiveRestoreEnabled") == value,
    "labels": lambda value, info: set(info.get("Labels") or []) == set(value),
    "registry-mirrors": lambda value, info: _bare(lookup(info, ("RegistryConfig", "Mirrors"))) == _bare(value),
    "insecure-registries": _insecure_agree,
    "log-driver": lambda value, info: info.get("LoggingDriver") == value,
    "storage-driver": lambda value, info: info.get("Driver") == value,
}
