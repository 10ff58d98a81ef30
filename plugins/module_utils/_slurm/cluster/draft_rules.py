"""Holds a cluster's configuration while it is planned, and says which changes may be made now."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..._base.versions import Version
from ..._editors import hostlist
from .. import default_rules
from ..conf import edit_rules, value_rules
from ..conf.document_text import Document, Reader
from ..conf.slurm_text import name_of
from ..running_rules import Running


class Documents(NamedTuple):
    main: Document
    gres: Document
    cgroup: Document


@dataclass
class Draft:
    read: Reader
    path: str
    version: Version  # the oldest in the cluster
    running: Running
    allows_unsafe: bool
    pending: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    needs_idle: bool = False
    dynamic_nodes: set[str] = field(default_factory=set)  # they are never written into slurm.conf
    other_texts: dict[str, str] = field(default_factory=dict)
    topology_texts: dict[str, str] = field(default_factory=dict)
    unplaced: dict[str, str] = field(default_factory=dict)  # the nodes that are on no switch, and in which file
    corrected: set[str] = field(default_factory=set)  # the nodes whose GPUs were not as Slurm had them
    deleted: list[str] = field(default_factory=list)  # the paths of files that go
    backs_up: bool = False  # it replaces a file of the site's whole
    needs_loading: bool = False  # though no file changes
    _members: tuple[Document, dict[str, set[str]]] | None = None

    def __post_init__(self) -> None:
        self.is_new = self.read(self.path) is None
        self.main = Document(self.path, self.read)
        self.gres, self.cgroup = (
            Document(self.beside(name), self.read, self.main.get("ClusterName"))
            for name in ("gres.conf", "cgroup.conf")
        )
        self.original = Documents(self.main, self.gres, self.cgroup)

    def beside(self, name: str) -> str:
        return posixpath.join(posixpath.dirname(self.path), name)

    @property
    def texts(self) -> dict[str, str]:
        # The topology is written first, since no daemon starts on a slurm.conf that names its plugin without it.
        texts = {**self.topology_texts, **self.main.texts, **self.gres.texts, **self.cgroup.texts, **self.other_texts}
        return {path: text for path, text in texts.items() if text or self.read(path) is not None}

    def partitions_of(self, node: str) -> list[str]:
        if self._members is None or self._members[0] is not self.main:
            self._members = self.main, partition_members(self.main)
        return [partition for partition, names in self._members[1].items() if node in names]

    def may(self, change: str, *, is_asked: bool = False) -> bool:
        """Say whether a change that is unsafe under jobs may be made now. If not, note it as pending."""
        if self.is_new or (self.running.is_idle and (is_asked or self.allows_unsafe)):
            self.needs_idle = not self.is_new
            return True
        remedy = "Run again" if is_asked or self.allows_unsafe else "Run with -e slurm_gpu_allow_unsafe_changes=true"
        self.pending.append(f"{change}. That change is unsafe while Slurm has jobs. {remedy} once the queue is empty.")
        return False

    def with_asked(self, document: Document, settings: Mapping[str, Any]) -> Document:
        """Apply the site's own settings. The unsafe ones wait for an empty queue."""
        settings = default_rules.translated(settings, self.version)
        allowed = {}
        for key, value in value_rules.checked(settings, "the role's settings").items():
            present = document.values(key)[-1] if document.values(key) else None
            is_unsafe = name_of(key) in default_rules.UNSAFE and value_rules.merged(key, present, value) != present
            if not is_unsafe or self.may(f"setting {key}={value or ''}", is_asked=True):
                allowed[key] = settings[key]
        return edit_rules.apply(document, allowed)


def partition_members(main: Document) -> dict[str, set[str]]:
    """Give the nodes of each partition, with ALL and each NodeSet spelled out."""
    sets = {"ALL": set(main.nodes)}
    for entry in (entry for entry in main.entries if entry.statement.kind == "nodeset"):
        values = entry.statement.values
        names = set(main.nodes) if values.get("nodes", "").upper() == "ALL" else set(entry.hosts("nodes"))
        if "features" in values:
            names |= {name for name, node in main.nodes.items() if values["features"] in features_of(node.values)}
        sets[values["nodeset"]] = names
    found = {}
    for partition, record in main.partitions.items():
        with record.entry.blamed():
            words = hostlist.expand(record.values.get("nodes", ""))
        found[partition] = {name for word in words for name in sets.get("ALL" if word == "all" else word, [word])}
    return found


def features_of(values: Mapping[str, str]) -> list[str]:
    return value_rules.items(values.get("features", ""))


def listed(names: list[str]) -> str:
    text = hostlist.fold(hostlist.in_order(names))
    return text if len(text) < 200 else f"{text[:197]}..."
