"""Plans the records of a cluster's nodes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..._base.errors import GpufleetError
from .. import default_rules, name_rules
from ..conf import edit_rules, value_rules
from ..conf.document_text import Document, Entry
from ..conf.slurm_text import name_of
from ..job_mode.mode_rules import FEATURE
from ..variable_rules import Oversubscribe
from . import partition_rules
from .draft_rules import Draft, features_of, listed
from .host_rules import Host

SAFE_UNDER_JOBS = {"features", "weight", "nodeaddr", "topology"}
# What a DEFAULT record says in these is the site's policy. All else in it describes machines.
_POLICY = {"port": "Port", "weight": "Weight", "gres": "Gres"}


def define(draft: Draft, nodes: Mapping[str, Host], oversubscribe: Sequence[Oversubscribe]) -> None:
    static = {name: host for name, host in nodes.items() if name not in draft.dynamic_nodes}
    new = {name: host for name, host in static.items() if name not in draft.main.nodes}
    defaults = [
        entry
        for entry in draft.main.entries
        if entry.statement.kind == "nodename" and entry.statement.values["nodename"].upper() == "DEFAULT"
    ]
    policy = _policy(defaults)
    asked = {name: default_rules.new_node(name, host, policy | _likeness(draft, host)) for name, host in new.items()}
    asked |= _own_settings(draft, {name: host for name, host in static.items() if name not in new})
    # Slurm cannot unset what a DEFAULT record gives, so new nodes go above the first.
    draft.main = edit_rules.apply(draft.main, nodes=asked, new_nodes_above=defaults[0] if defaults else None)
    partition_rules.plan(draft, new, oversubscribe)


def with_models(main: Document, nodes: Mapping[str, Host]) -> dict[str, Host]:
    """Turn each node's slurm_gpu_like, which may be a host name, into Slurm's name for that node."""
    by_host = name_rules.by_host_name(main)
    found: dict[str, Host] = {}
    for name, host in nodes.items():
        # Set for a whole group, it names one of the group itself.
        asked = "" if host.settings.like in (name, host.name) else host.settings.like
        model = asked if asked in main.nodes else by_host.get(asked, "")
        if asked and not model and name not in main.nodes:  # the model of an older node may have been retired
            raise GpufleetError(
                f"slurm_gpu_like of {host.name} is {asked}, which {main.path} does not define, so no file of Slurm's "
                "was changed. Give Slurm's name for a node that the file already has."
            )
        found[name] = replace(host, settings=replace(host.settings, like=model)) if host.settings.like else host
    return found


def _policy(defaults: Sequence[Entry]) -> dict[str, str]:
    values = {name: value for entry in defaults for name, value in entry.statement.values.items()}
    resources = value_rules.items(values.get("gres", ""))
    values["gres"] = ",".join(item for item in resources if item.partition(":")[0] not in ("gpu", "shard", "mps"))
    return {key: values[name] for name, key in _POLICY.items() if values.get(name)}


def _likeness(draft: Draft, host: Host) -> dict[str, str]:
    if not host.settings.like:
        return {}
    values = draft.main.nodes[host.settings.like].values
    features = [one for one in features_of(values) if not one.startswith(FEATURE)]
    return {"Weight": values.get("weight", "1"), **({"Features": ",".join(features)} if features else {})}


def _own_settings(draft: Draft, nodes: Mapping[str, Host]) -> dict[str, Any]:
    asked, unsafe = {}, []
    for name, host in nodes.items():
        present = draft.main.nodes[name].values
        differing = {
            name_of(key)
            for key, value in value_rules.checked(host.settings.node_settings, name).items()
            if value_rules.merged(key, present.get(name_of(key)), value) != present.get(name_of(key))
        }
        asked[name] = host.settings.node_settings
        if differing - SAFE_UNDER_JOBS:
            unsafe.append(name)
    if unsafe and not draft.may(f"giving {listed(unsafe)} their slurm_gpu_node_settings", is_asked=True):
        for name in unsafe:
            del asked[name]
    return asked
