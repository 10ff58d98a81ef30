"""Working out the cluster's variables from those of all its hosts, so that --limit changes nothing."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from .._base.errors import GpufleetError, about
from .conf import value_rules
from .conf.slurm_text import name_of

FOR_THE_CLUSTER = ("configless", "compute_modes", "spank", "allow_unsafe_changes")
MERGED = ("settings", "cgroup_settings")
# A host that does not set one of these has the controller's.
INHERITED = ("partition", "shards", "mps", "overwrite_node_files", "resume_new_nodes")
NAMES = (*FOR_THE_CLUSTER, *MERGED, *INHERITED, "oversubscribe", "config_path")
Stated = Mapping[str, Mapping[str, Any]]  # by host, the variables that are set for it, without their prefix


def for_the_cluster(
    stated: Stated, defaults: Mapping[str, Any], controller: str, nodes: Collection[str]
) -> dict[str, Any]:
    cluster = {name: _agreed(stated, name, defaults[name]) for name in FOR_THE_CLUSTER}
    cluster |= {name: _merged(stated, name) for name in MERGED}
    cluster["config_path"] = stated.get(controller, {}).get("config_path", "")
    asked: dict[tuple[str, str], str] = {}
    # Set for all hosts, it is meant for the nodes' partitions, and not for the default one too.
    do_nodes_ask = any(stated[host].get("oversubscribe") for host in nodes)
    for host, own in stated.items():
        if own.get("oversubscribe") and (host in nodes or own.get("partition") or not do_nodes_ask):
            # YAML reads a bare YES or NO as a truth value.
            text = str(own["oversubscribe"])
            value = {"True": "YES", "False": "NO"}.get(text, text)
            asked.setdefault((for_host(stated, defaults, controller, host)["partition"], value), host)
    cluster["oversubscribe"] = [{"partition": name, "value": value, "host": h} for (name, value), h in asked.items()]
    return cluster


def for_host(stated: Stated, defaults: Mapping[str, Any], controller: str, host: str) -> dict[str, Any]:
    own, inherited = stated.get(host, {}), dict(stated.get(controller, {}))
    if own.get("shards") or own.get("mps"):  # a GPU is shared in one way only
        inherited.pop("shards", None)
        inherited.pop("mps", None)
    values = {name: own.get(name, inherited.get(name, defaults[name])) for name in INHERITED}
    return {**values, "config_path": own.get("config_path", "")}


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
            texts = value_rules.checked(own.get(name, {}), "it")
        for (key, value), text in zip(own.get(name, {}).items(), texts.values()):
            if name_of(str(key)) not in first:
                first[name_of(str(key))], merged[key] = (host, text), value
            elif first[name_of(str(key))][1] != text:
                raise contradiction(f"{key} in slurm_gpu_{name}", first[name_of(str(key))], (host, text))
    return merged


def _comparable(value: Any) -> Any:
    return sorted(set(value)) if isinstance(value, list) else value
