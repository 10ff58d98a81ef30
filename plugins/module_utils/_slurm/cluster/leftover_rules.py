"""Finds what slurm_gpu wrote into the cluster's files and is no longer asked for, and takes it out of the draft.

The record has each file's text from before our first edit and after our last. A value is ours if those two differ in
it, and the file still has the second.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, Optional

from ..._base.entry_rules import Entry
from .. import default_rules
from ..conf import edit_rules, value_rules
from ..conf.document_text import Document, Record
from ..conf.slurm_text import Pair, name_of
from ..job_mode import hook_rules, mode_rules
from ..variable_rules import Cluster
from . import memlock_rules, node_rules, partition_rules
from .draft_rules import Draft, listed
from .host_rules import Host

Value = Optional[str]  # None where the key is not there
ShouldPrune = Callable[[str, Callable[[], Optional[str]]], bool]  # takes what it is, and what is in its way

# The role writes these unasked.
_NEEDED = {"grestypes", "prolog", "epilog", "constraindevices", "cgroupautomount"}
_OF_NEW_CLUSTERS = set(
    """clustername slurmctldhost slurmuser slurmctldpidfile statesavelocation slurmdspooldir returntoservice selecttype
    selecttypeparameters proctracktype taskplugin jobacctgathertype constraincores""".split()
)
_OF_NEW_NODES = set("cpus sockets corespersocket threadspercore realmemory nodeaddr nodehostname port weight".split())
# With another value, the daemons lose their state, their accounts or each other.
_BY_HAND = re.compile(
    r"clustername|statesavelocation|slurmdspooldir|slurmd?user|auth.*|credtype|slurm(ctl)?dport|slurmctld(host|addr)"
    r"|plugindir|selecttype|switchtype|accountingstorage(?!tres|enforce).*|topologyplugin"
)
_CONFIGLESS = "enable_configless"


class Past(NamedTuple):
    earlier: Document
    written: list[Document]  # with what a write that was cut short has found


class Leftover(NamedTuple):
    key: str  # as the file spells it
    value: Value  # that it is to have


def past(present: Document, entries: Mapping[str, Entry]) -> Past | None:
    """Give a file and its includes as they were. Where the site's edits cannot be told from ours, it has no past."""
    own = {path: entries[path] for path in present.texts if "written" in entries.get(path, {})}
    own = {path: entry for path, entry in own.items() if not entry.get("is_tangled")}
    if not own:
        return None
    written = {path: entry["written"] for path, entry in own.items()}
    versions = [written]
    if replaced := {path: entry["replaced"][0] for path, entry in own.items() if entry.get("replaced")}:
        versions.append({**written, **replaced})
    earlier = present.with_texts({path: entry.get("earlier", "") for path, entry in own.items()})
    return Past(earlier, [_with_texts(present, texts) for texts in versions])


def _with_texts(present: Document, texts: Mapping[str, str]) -> Document:
    return present if all(present.texts[path] == text for path, text in texts.items()) else present.with_texts(texts)


class Pruner:
    """Edits a draft that already has all that is asked for."""

    def __init__(self, draft: Draft, cluster: Cluster, should_prune: ShouldPrune, *, has_topology: bool) -> None:
        self.draft, self.cluster, self.should_prune = draft, cluster, should_prune
        self.has_topology = has_topology  # of ours, whose plugin goes only with its file

    def of_main(self, was: Past, nodes: Mapping[str, Host]) -> None:
        draft = self.draft
        draft.main = self._settings(draft.original.main, draft.main, was, self.cluster.settings)
        self._partitions(was)
        self._nodes(was, nodes)

    def of_cgroup(self, was: Past) -> None:
        draft = self.draft
        draft.cgroup = self._settings(draft.original.cgroup, draft.cgroup, was, self.cluster.cgroup_settings)

    def of_plugin(self, entries: Mapping[str, Entry]) -> None:
        draft = self.draft
        path = draft.main.get("PlugStackConfig") or draft.beside("plugstack.conf")
        if self.cluster.spank or path not in entries or default_rules.SPANK_PLUGIN in entries[path].get("earlier", ""):
            return
        text = draft.read(path) or ""
        rest = re.sub(rf"^optional {re.escape(default_rules.SPANK_PLUGIN)}(\r?\n|\Z)", "", text, flags=re.M)
        if rest != text and self.should_prune(f"the SPANK plugin in {path}", lambda: None):
            draft.other_texts[path] = rest

    def _settings(self, found: Document, planned: Document, was: Past, settings: Mapping[str, Any]) -> Document:
        asked = _by_name(default_rules.translated(settings, self.draft.version))
        exempt = _NEEDED if was.earlier.definitions else _NEEDED | _OF_NEW_CLUSTERS
        if was.earlier.get("SelectType").lower().endswith("cons_res"):
            exempt = exempt | {"selecttype"}
        if self.has_topology:
            exempt = exempt | {"topologyplugin"}
        if self.cluster.unlimited_memlock:
            exempt = exempt | memlock_rules.NAMES
        changes = {}
        for name in sorted((found.definitions.keys() | was.earlier.definitions.keys()) - exempt):
            present, earlier = found.values(name), was.earlier.values(name)
            is_ours = present != earlier and any(one.values(name) == present for one in was.written)
            if not is_ours or max(len(present), len(earlier)) > 1:
                continue
            holder = found if present else was.earlier
            entry = holder.definitions[name][0]
            key = _spelled(holder.texts[entry.path], entry.statement.pairs[0])
            now = planned.get(name) if planned.values(name) else None
            value = _fresh(name, now, earlier[0] if earlier else None, asked, self._needed_items(name))
            if value != now and self._may_prune_setting(Leftover(key, value), now, planned.path):
                changes[key] = value
        return edit_rules.apply(planned, changes, replace=list(changes)) if changes else planned

    def _needed_items(self, name: str) -> list[str]:
        main = self.draft.main
        has_hooks = bool(self.cluster.compute_modes) or hook_rules.has_epilog(main)
        needed = {
            "taskplugin": ["task/cgroup"],
            "accountingstoragetres": ["gres/gpu"],
            "prologflags": ["Alloc"] if has_hooks else [],
            "slurmctldparameters": [_CONFIGLESS] if self.cluster.configless else [],
        }
        return needed.get(name, [])

    def _may_prune_setting(self, leftover: Leftover, now: Value, path: str) -> bool:
        name = name_of(leftover.key)

        def obstacle() -> str | None:
            if _BY_HAND.fullmatch(name):
                return "Slurm's daemons depend on this setting. Give the value that you want in slurm_gpu_settings."
            if value_rules.has(now or "", _CONFIGLESS) and not value_rules.has(leftover.value or "", _CONFIGLESS):
                return (
                    f"nodes may get their files by {_CONFIGLESS}. Once each node has its own slurm.conf, remove "
                    f"{_CONFIGLESS} by hand."
                )
            return self._unless_idle() if name in default_rules.UNSAFE else None

        is_pruned = self.should_prune(f"{leftover.key} in {path}", obstacle)
        self.draft.needs_idle |= is_pruned and name in default_rules.UNSAFE
        return is_pruned

    def _unless_idle(self) -> str | None:
        return (
            None
            if self.draft.running.is_idle
            else "that change is unsafe while Slurm has jobs. Run again once the queue is empty."
        )

    def _partitions(self, was: Past) -> None:
        draft = self.draft
        default = partition_rules.default_of(draft.main)
        asked = {one.partition or default for one in self.cluster.oversubscribe}
        changes = {}
        for name, record in draft.original.main.partitions.items():
            present, earlier = _own(record, "oversubscribe"), _own(was.earlier.partitions.get(name), "oversubscribe")
            is_ours = present != earlier and _was_written([one.partitions for one in was.written], name, record)
            what = f"OverSubscribe of the partition {name}"
            if name not in asked and is_ours and self.should_prune(what, lambda: None):
                changes[name] = {"OverSubscribe": earlier}
        if changes:
            draft.main = edit_rules.apply(draft.main, partitions=changes)

    def _nodes(self, was: Past, nodes: Mapping[str, Host]) -> None:
        draft = self.draft
        alike: dict[str, dict[str, Value]] = {}
        for name, host in nodes.items():
            if name in draft.original.main.nodes:
                for key, value in self._of_node(was, name, host):
                    alike.setdefault(key, {})[name] = value
        changes: dict[str, dict[str, Value]] = {}
        for key, values in alike.items():
            if self._may_prune_of_nodes(key, values):
                for name, value in values.items():
                    changes.setdefault(name, {})[key] = value
        if changes:
            draft.main = edit_rules.apply(draft.main, nodes=changes, replace=list(alike))

    def _of_node(self, was: Past, node: str, host: Host) -> list[Leftover]:
        record, before = self.draft.original.main.nodes[node], was.earlier.nodes.get(node)
        asked, planned = _by_name(host.settings.node_settings), self.draft.main.nodes[node]
        # A node that we added may have these from its hardware, or from its model.
        exempt = {"nodename", "topology", *(() if before else {*_OF_NEW_NODES, "features"})}
        if len(record.names) > 1 or (before and len(before.names) > 1):
            exempt |= {"nodeaddr", "nodehostname", "bcastaddr", "port"}  # which list a value for each node
        found = []
        for pair in record.entry.statement.pairs:
            name = pair.name
            if name in exempt:
                continue
            earlier, now = before.values.get(name) if before else None, planned.values.get(name)
            is_ours = earlier != pair.value and _was_written([one.nodes for one in was.written], node, record, name)
            if not is_ours:
                continue
            value = _fresh(name, now, earlier, asked, _needed_by_node(name, now or "", host, is_sites=bool(before)))
            if value != now:
                found.append(Leftover(_spelled(self.draft.original.main.texts[record.entry.path], pair), value))
        return found

    def _may_prune_of_nodes(self, key: str, values: Mapping[str, Value]) -> bool:
        name, nodes = name_of(key), self.draft.main.nodes
        is_unsafe = name not in node_rules.SAFE_UNDER_JOBS
        going = {
            item
            for node, value in values.items()
            for item in value_rules.items(nodes[node].values.get(name, ""))
            if item not in value_rules.items(value or "")
        }

        def obstacle() -> str | None:
            if name == "features" and any(feature in job for feature in going for job in self.draft.running.jobs):
                return "jobs ask for these features, and Slurm would hold those jobs. Run again once they have ended."
            return self._unless_idle() if is_unsafe else None

        kinds = sorted({item.partition(":")[0] for item in going})
        title = f"{key} {', '.join(kinds)}" if name in ("gres", "features") and kinds else key
        is_pruned = self.should_prune(f"{title} of {listed(list(values))}", obstacle)
        self.draft.needs_idle |= is_pruned and is_unsafe
        return is_pruned


def _spelled(text: str, pair: Pair) -> str:
    written = text[pair.start : pair.value_start].partition("=")[0].strip()
    return written if name_of(written) == pair.name else pair.name


def _by_name(settings: Mapping[str, Any]) -> dict[str, Value]:
    return {name_of(key): value for key, value in value_rules.checked(settings, "the role's settings").items()}


def _own(record: Record | None, name: str) -> Value:
    return record.entry.statement.values.get(name) if record else None


def _was_written(
    versions: Sequence[Mapping[str, Record]], title: str, now: Record, name: str = "oversubscribe"
) -> bool:
    return any(title in records and _own(records[title], name) == _own(now, name) for records in versions)


def _needed_by_node(name: str, now: str, host: Host, *, is_sites: bool) -> list[str]:
    """List the items of a node's value that the role gives it for other reasons than slurm_gpu_node_settings."""
    if name == "features":
        return [item for item in value_rules.items(now) if item.startswith(mode_rules.FEATURE)]
    if name != "gres":
        return []
    unasked = [kind for kind, count in (("shard", host.settings.shards), ("mps", host.settings.mps)) if not count]
    kinds = {item: item.partition(":")[0] for item in value_rules.items(now)}
    shared = ("gpu", "shard", "mps")
    return [item for item, kind in kinds.items() if kind not in unasked and (kind in shared or not is_sites)]


def _is_list(name: str) -> bool:
    return value_rules.merged(name, "a", "b") != "b"


def _fresh(name: str, now: Value, earlier: Value, asked: Mapping[str, Value], needed: Collection[str]) -> Value:
    """Give the value that a key would have, had we only ever written what is asked for now."""
    if name in asked and (asked[name] is None or not _is_list(name)):
        return now
    value = earlier
    for part in (asked.get(name), ",".join(item for item in needed if value_rules.has(now or "", item))):
        value = value_rules.merged(name, value, part) if part else value
    if value is None or now is None or not _is_list(name):
        return value
    wanted, have = value_rules.items(value), value_rules.items(now)
    if value != earlier and all(value_rules.has(now, item) for item in wanted):  # what stays keeps its place
        kept = [item for item in have if value_rules.has(value, item)]
        return now if kept == have else ",".join(kept)
    return value
