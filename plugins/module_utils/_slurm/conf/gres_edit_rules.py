"""Edits of gres.conf: some nodes get new records, and every other node keeps its own."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

from ..._base.errors import GpufleetError
from ..._editors import hostlist
from . import slurm_text
from .document_text import Changes, Document, Entry, FrozenChanges
from .gres_rules import Record

_OURS = ("Type", "MultipleFiles", "Cores", "CPUs", "Links")  # a line's other keys stay, unless they are asked for
_Outcomes = dict[int, dict[str, "FrozenChanges | None"]]  # by line and node; None where the node leaves the line


class Lines:
    """The records of a gres.conf, by node."""

    def __init__(self, document: Document) -> None:
        self.entries = [entry for entry in document.entries if entry.statement.pairs]
        self.shared = [index for index, entry in enumerate(self.entries) if entry.statement.kind != "nodename"]
        self.hosts = [entry.hosts() for entry in self.entries]
        self.by_node: dict[str, list[int]] = defaultdict(list)
        for index, names in enumerate(self.hosts):
            for name in names:
                self.by_node[name].append(index)
        self.values = [_without_node(entry.statement.values) for entry in self.entries]

    def indexes_for(self, node: str) -> list[int]:
        return sorted([*self.shared, *self.by_node.get(node, ())])

    def records(self, node: str) -> list[Record]:
        return [self.values[index] for index in self.indexes_for(node) if "name" in self.values[index]]

    def autodetect(self, node: str) -> str:
        """Tell a node's method, which is empty for off. Its own setting beats the general one."""
        method = ""
        for index in (*self.shared, *self.by_node.get(node, ())):
            method = self.values[index].get("autodetect", "").lower() or method
        return "" if method == "off" else method

    def gpu_files(self, node: str) -> list[str]:
        found = []
        for record in self._gpu_records(node):
            found += hostlist.expand(record["file"]) if "file" in record else [record.get("multiplefiles", "")]
        return found

    def gpu_types(self, node: str) -> Counter[str]:
        """Count a node's GPUs by their type in lower case, which is empty where they have none."""
        counts: Counter[str] = Counter()
        for record in self._gpu_records(node):
            counts[record.get("type", "").lower()] += len(hostlist.expand(record.get("file", ""))) or 1
        return counts

    def _gpu_records(self, node: str) -> list[Record]:
        return [record for record in self.records(node) if record["name"].lower() == "gpu"]


def apply(
    document: Document,
    wanted: Mapping[str, Sequence[Record]],
    autodetect: Mapping[str, str],
    others: Collection[str] = (),
    names: Collection[str] = ("gpu",),
) -> Document:
    """Give each node in `wanted` those records, in place of its records of the resources in `names`.

    A line with no NodeName also serves the nodes in `others`. The node "" stands for a file that is one node's own.
    """
    lines = Lines(document)
    outcomes: _Outcomes = defaultdict(dict)
    additions: dict[str, list[Record]] = {}
    expected = {}
    for node, records in wanted.items():
        additions[node], expected[node] = _plan(lines, node, records, names, outcomes)
        if lines.autodetect(node) != autodetect.get(node, ""):
            additions[node] = _set_autodetect(lines, node, autodetect.get(node, ""), outcomes) + additions[node]
    audience = hostlist.in_order({*others, *wanted})
    joiners = _joiners(lines, outcomes, additions)
    for index in sorted({*outcomes, *joiners}):
        served = lines.hosts[index] or audience
        _rewrite(document, lines.entries[index], served, outcomes[index], joiners.get(index, []))
    document.add(_new_lines(additions))

    edited = document.edited()
    if edited is not document:
        after = Lines(edited)
        for node in {*audience, *lines.by_node}:
            records = expected[node] if node in wanted else lines.records(node)
            method = autodetect.get(node, "") if node in wanted else lines.autodetect(node)
            if _by_name(after.records(node)) != _by_name(records) or after.autodetect(node) != method:
                raise GpufleetError(
                    f"{document.path}: the edit would leave {node} with the wrong records, so nothing was written. "
                    "Make this change by hand."
                )
    return edited


def _without_node(values: Record) -> Record:
    return {name: value for name, value in values.items() if name != "nodename"}


def _lowered(record: Changes) -> Record:
    return {key.lower(): value for key, value in record.items() if value is not None}


def _by_name(records: Sequence[Record]) -> list[Record]:
    kept = ({name: value for name, value in record.items() if name != "autodetect"} for record in records)
    return sorted(kept, key=lambda record: record["name"].lower())


def _devices(record: Record) -> object:
    return record["name"].lower(), hostlist.expand(record.get("file", "")), record.get("multiplefiles")


def _plan(
    lines: Lines, node: str, records: Sequence[Record], names: Collection[str], outcomes: _Outcomes
) -> tuple[list[Record], list[Record]]:
    """Note in `outcomes` what becomes of a node's lines. Return the records to add, and all that it will have."""
    own = [index for index in lines.indexes_for(node) if lines.values[index].get("name", "").lower() in names]
    staying = [record for record in lines.records(node) if record["name"].lower() not in names]
    devices = []
    for index in own:
        with lines.entries[index].blamed():
            devices.append(_devices(lines.values[index]))
    if devices == [_devices(_lowered(record)) for record in records]:  # then the lines are edited in place
        for index, record in zip(own, records):
            changes = _changes(lines.values[index], record)
            if changes:
                outcomes[index][node] = changes
            staying.append(_lowered({**lines.values[index], **{key.lower(): value for key, value in changes}}))
        return [], staying
    flags = {lines.values[index].get("flags") for index in own} if names == ("gpu",) else set()
    if len(flags) > 1:
        raise lines.entries[own[0]].fault(
            f"the GPUs of {node} have differing Flags, which would be lost. Edit these lines by hand."
        )
    flag = next(iter(flags), None)
    kept = {"Flags": flag} if flag else {}
    for index in own:
        outcomes[index][node] = None
    added = [{**record, **kept} for record in records]
    return added, staying + [_lowered(record) for record in added]


def _changes(present: Record, record: Record) -> FrozenChanges:
    """List what makes a line for the same devices say `record`."""
    wanted = _lowered(record)
    spelled = {key.lower(): key for key in (*_OURS, "Count", *record)}
    compared = (name for name in spelled if name not in ("name", "file") and (name != "count" or name in wanted))
    return tuple((spelled[name], wanted.get(name)) for name in compared if present.get(name) != wanted.get(name))


def _set_autodetect(lines: Lines, node: str, method: str, outcomes: _Outcomes) -> list[Record]:
    """Take AutoDetect off a node's lines. Return the record to add, if the general setting is not the one wanted."""
    for index in lines.by_node.get(node, ()) if node else lines.shared:
        if "autodetect" not in lines.values[index]:
            continue
        changes = outcomes[index].get(node, ())
        if changes is not None:
            stays = "name" in lines.values[index]
            outcomes[index][node] = (*changes, ("AutoDetect", None)) if stays else None
    general = lines.autodetect("") if node else ""
    return [] if general == method else [{"AutoDetect": method or "off"}]


def _joiners(lines: Lines, outcomes: _Outcomes, additions: dict[str, list[Record]]) -> dict[int, list[str]]:
    """Take out of `additions` the nodes that can join others' lines, which say the same in the same order."""
    untouched = [index for index, names in enumerate(lines.hosts) if names and not outcomes.get(index)]
    place = {tuple(sorted(lines.values[index].items())): index for index in reversed(untouched)}
    joiners = defaultdict(list)
    for node, records in list(additions.items()):
        indexes = [place.get(tuple(sorted(_lowered(record).items())), -1) for record in records]
        if node and indexes and indexes == sorted(set(indexes)) and indexes[0] >= 0:
            del additions[node]
            for index in indexes:
                joiners[index].append(node)
    return joiners


def _rewrite(
    document: Document,
    entry: Entry,
    nodes: Sequence[str],
    outcomes: Mapping[str, FrozenChanges | None],
    joiners: list[str],
) -> None:
    groups: dict[FrozenChanges | None, list[str]] = {(): []}
    for node in hostlist.in_order([*nodes, *joiners]) if joiners else nodes:
        groups.setdefault(outcomes.get(node, ()), []).append(node)
    parts = [(dict(changes), names) for changes, names in groups.items() if names and changes is not None]
    if not parts:
        document.remove(entry)
    elif len(parts) == 1 and parts[0][1] == list(nodes):
        document.change(entry, parts[0][0])
    elif entry.statement.kind == "nodename":
        document.split(entry, [{"NodeName": hostlist.fold(names), **changes} for changes, names in parts])
    else:  # NodeName has to come first
        text = document.texts[entry.path]
        document.remove(entry)
        copies = [
            f"NodeName={hostlist.fold(names)} {slurm_text.copied(text, entry.statement, changes)}"
            for changes, names in parts
        ]
        document.add(copies, entry)


def _new_lines(additions: Mapping[str, Sequence[Record]]) -> list[str]:
    alike = defaultdict(list)
    for node in hostlist.in_order(additions):
        alike[tuple(map(slurm_text.line_of, additions[node]))].append(node)
    added = []
    for lines, nodes in alike.items():
        prefix = f"NodeName={hostlist.fold(nodes)} " if any(nodes) else ""
        added += [prefix + line for line in lines]
    return added
