"""Decides which of daemon.json's leftovers are still needed, and which may not simply go."""

from __future__ import annotations

from collections.abc import Sequence

from ..._base.data import KeyPath, Table, lookup
from ..._system.flag_text import Flag, flag_values
from ..request_rules import NAME, RuntimeRequest
from . import fault_rules, runtime_rules

_CDI = ("features", "cdi")
_HOLD_DATA = frozenset(
    "containerd containerd-namespace containerd-plugins-namespace data-root exec-root storage-driver storage-opts "
    "userns-remap".split()
)
_NETWORKS = ("bip", "bip6", "default-address-pools", "fixed-cidr", "fixed-cidr-v6")
_BY_HAND = "with the module docker_daemon_config"


def is_asked(key: KeyPath, kept: Table, resolved: RuntimeRequest, *, has_kubelet: bool) -> bool:
    """Say whether a value is wanted, although the role would not write it today."""
    if key == _CDI:  # which a newer Docker has on by itself
        return resolved.cdi is not None and lookup(kept, _CDI) == resolved.cdi
    if key == ("default-runtime",) and kept.get("default-runtime") == NAME and has_kubelet:
        return True  # by kubernetes_gpu, since Docker has no runtime classes
    return bool(resolved.role and not resolved.present and key[0] in runtime_rules.role_settings(resolved.role))


def obstacle(
    key: KeyPath, fresh: Table, flags: Sequence[Flag], request: RuntimeRequest, *, has_kubelet: bool
) -> str | None:
    """Say why a key has to stay. `fresh` is the file without any leftover."""
    top = str(key[0])
    if top in _HOLD_DATA or key == ("features", "containerd-snapshotter"):
        return (
            "Docker would no longer find its images and containers. Move those, and then remove the setting "
            f"{_BY_HAND}."
        )
    if top == "exec-opts" and has_kubelet:
        return (
            "the kubelet needs Docker's cgroup driver. Drain the node, change the kubelet's driver, and change "
            f"Docker's {_BY_HAND}."
        )
    if top in _NETWORKS and request.role and request.role.site_networks:
        return (
            "Docker would then choose its own networks, which may overlap gpu_runtime_site_networks. Check that they "
            f"do not, and remove the setting {_BY_HAND}."
        )
    hosts = flag_values(flags, "host") or fresh.get("hosts") or []
    if top.startswith(("tls", "authorization-")) and any(str(host).startswith("tcp://") for host in hosts):
        return "Docker would listen on the network without this protection. First take tcp:// out of Docker's hosts."
    fault = fault_rules.first_fault(fresh, flags)
    if fault and (fault.key[0] == top or (fault.key[0], top) == ("default-runtime", "runtimes")):
        return f"Docker would not start: {fault.message}"
    return None
