"""Works out the cluster's variables from those of all its hosts, so that --limit changes nothing."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from .._base.errors import GpufleetError, about
from .conf import value_rules
from .conf.slurm_text import name_of
from .settings import ClusterSettings, HostSettings, InheritedSettings

Stated = Mapping[str, Mapping[str, Any]]  # by host, the variables that are set for it, without their prefix
_FOR_THE_CLUSTER, _INHERITED = vars(ClusterSettings()), vars(InheritedSettings())
# The variables that are read from every host of the cluster, in the play or not.
DEFAULTS = {**_FOR_THE_CLUSTER, **_INHERITED, "oversubscribe": "", "config_path": ""}


class Oversubscribe(NamedTuple):
    partition: str  # empty for the default one
    value: str
    host: str  # the first that asks for it


@dataclass(frozen=True)
class Cluster(ClusterSettings):
    config_path: str = ""  # the controller's
    oversubscribe: list[Oversubscribe] = field(default_factory=list)
    # What other roles need of Slurm, on any one node.
    unlimited_memlock: bool = False
    has_enroot: bool = False


@dataclass(frozen=True)
class Agreement:
    cluster: Cluster
    common: HostSettings
    hosts: dict[str, HostSettings]  # of those whose settings are not `common`

    def settings_of(self, host: str) -> HostSettings:
        """Give a host's settings as far as they are agreed. The rest have their defaults."""
        return self.hosts.get(host, self.common)

    def completed(self, host: str, own: HostSettings) -> HostSettings:
        """Add to a host's own settings those that it takes from the controller."""
        return replace(own, **{name: getattr(self.settings_of(host), name) for name in _INHERITED})


def agree(stated: Stated, controller: str, members: Sequence[str], nodes: Collection[str]) -> Agreement:
    """Refuse variables that contradict each other. Only `members` have a say in the cluster's."""
    of_members = {host: stated[host] for host in members}
    values: dict[str, Any] = {
        name: _merged(of_members, name) if isinstance(default, dict) else _agreed(of_members, name, default)
        for name, default in _FOR_THE_CLUSTER.items()
    }
    common = _inheriting({}, stated[controller])
    for need in ("unlimited_memlock", "has_enroot"):
        values[need] = any(stated[host].get(need) for host in nodes)
    settings = {host: _inheriting(own, stated[controller]) for host, own in stated.items()}
    oversubscribe = _oversubscribe(of_members, settings, nodes)
    cluster = Cluster(**values, config_path=settings[controller].config_path, oversubscribe=oversubscribe)
    return Agreement(cluster, common, {host: own for host, own in settings.items() if own != common})


def _inheriting(own: Mapping[str, Any], controllers: Mapping[str, Any]) -> HostSettings:
    inherited = dict(controllers)
    if own.get("shards") or own.get("mps"):  # a GPU is shared in one way only
        inherited.pop("shards", None)
        inherited.pop("mps", None)
    values = {name: value for name, value in {**inherited, **own}.items() if name in _INHERITED}
    return HostSettings(**values, config_path=own.get("config_path", ""))


def _oversubscribe(stated: Stated, settings: Mapping[str, HostSettings], nodes: Collection[str]) -> list[Oversubscribe]:
    askers: dict[tuple[str, str], str] = {}
    # Set for all hosts, it is meant for the nodes' partitions, and not for the default one too.
    do_nodes_ask = any(stated[host].get("oversubscribe") for host in nodes)
    for host, own in stated.items():
        if own.get("oversubscribe") and (host in nodes or own.get("partition") or not do_nodes_ask):
            # YAML reads a bare YES or NO as a truth value.
            text = str(own["oversubscribe"])
            value = {"True": "YES", "False": "NO"}.get(text, text)
            askers.setdefault((settings[host].partition, value), host)
    return [Oversubscribe(partition, value, host) for (partition, value), host in askers.items()]


def contradiction(variable: str, first: tuple[str, Any], second: tuple[str, Any]) -> GpufleetError:
    return GpufleetError(
        f"{variable} is {first[1]} for {first[0]} and {second[1]} for {second[0]}, but Slurm has one value for both. "
        "No file of Slurm's was changed. Make them agree, or set it in one place."
    )


def _agreed(stated: Stated, name: str, default: Any) -> Any:
    said = [(host, own[name]) for host, own in stated.items() if name in own]
    for other in said[1:]:
        if _comparable(other[1]) != _comparable(said[0][1]):
            raise contradiction(f"slurm_gpu_{name}", said[0], other)
    return said[0][1] if said else default


def _merged(stated: Stated, name: str) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    first: dict[str, tuple[str, str | None]] = {}
    for host, own in stated.items():
        with about(f"slurm_gpu_{name} of {host}"):
            texts = value_rules.checked(own.get(name, {}), "the variable")
        for (key, value), text in zip(own.get(name, {}).items(), texts.values()):
            setting = name_of(str(key))
            if setting not in first:
                first[setting] = (host, text)
                merged[key] = value
            elif first[setting][1] != text:
                raise contradiction(f"{key} in slurm_gpu_{name}", first[setting], (host, text))
    return merged


def _comparable(value: Any) -> Any:
    return sorted(set(value)) if isinstance(value, list) else value
