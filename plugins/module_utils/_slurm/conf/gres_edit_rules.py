"""Edits of gres.conf: some nodes get new records, and every other node keeps its own."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

from ..._base.errors import GpufleetError
from ..._editors import hostlist
from . import slurm_text
from .document_text import Changes, Document, Entry
from .gres_rules import Record

_OURS = ("Type", "File", "MultipleFiles", "Cores", "CPUs", "Links", "Count")  # a line's other keys stay
_Frozen = tuple[tuple[str, "str | None"], ...]
_Outcomes = dict[int, dict[str, "_Frozen | None"]]  # by line and node: the changes, or None where the node leaves it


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

    def of(self, node: str) -> list[int]:
        return sorted([*self.shared, *self.by_node.get(node, ())])

    def records(self, node: str) -> list[Record]:
        return [self.values[index] for index in self.of(node) if "name" in self.values[index]]

    def autodetect(self, node: str) -> str:
        """A node's own setting beats the general one."""
        found = [self.values[index].get("autodetect") for index in (*self.shared, *self.by_node.get(node, ()))]
        method = [None, *filter(None, found)][-1]
        return "" if not method or method.lower() == "off" else method.lower()

    def gpu_files(self, node: str) -> list[str]:
        gpus = [record for record in self.records(node) if record["name"].lower() == "gpu"]
        return [
            file for r in gpus for file in (hostlist.expand(r["file"]) if "file" in r else [r.get("multiplefiles", "")])
        ]

    def gpu_types(self, node: str) -> Counter[str]:
        """In lower case. GPUs with no type count under the empty one."""
        counts: Counter[str] = Counter()
        for record in (record for record in self.records(node) if record["name"].lower() == "gpu"):
            counts[record.get("type", "").lower()] += len(hostlist.expand(record.get("file", ""))) or 1
        return counts


def apply(
    document: Document,
    wanted: Mapping[str, Sequence[Record]],
    autodetect: Mapping[str, str],
    others: Collection[str] = (),
    names: Collection[str] = ("gpu",),
) -> Document:
    """Gives each node in `wanted` those records, in place of its records of the resources in `names`.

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
        _rewrite(
            document, lines.entries[index], lines.hosts[index] or audience, outcomes[index], joiners.get(index, [])
        )
    document.add(_new_lines(additions))

    edited = document.edited()
    if edited is not document:
        after = Lines(edited)
        for node in {*audience, *lines.by_node}:
            meant = (
                (expected[node], autodetect.get(node, ""))
                if node in wanted
                else (lines.records(node), lines.autodetect(node))
            )
            if (_by_name(after.records(node)), after.autodetect(node)) != (_by_name(meant[0]), meant[1]):
                raise GpufleetError(
                    f"{document.path}: the edit would not give {node} what is meant, so nothing was written."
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
    """Lines for the same devices are edited in place. Gives the records to add, and all that the node will have."""
    own = [index for index in lines.of(node) if lines.values[index].get("name", "").lower() in names]
    staying = [record for record in lines.records(node) if record["name"].lower() not in names]
    devices = []
    for index in own:
        with lines.entries[index].blamed():
            devices.append(_devices(lines.values[index]))
    if devices == [_devices(_lowered(record)) for record in records]:
        for index, record in zip(own, records):
            present, new = lines.values[index], _lowered(record)
            keys = [*(key for key in _OURS if key.lower() not in ("file", *["count"] * ("count" not in new))), *record]
            keys = [key for key in {key.lower(): key for key in keys}.values() if key.lower() not in ("name", "file")]
            changes = tuple(
                (key, new.get(key.lower())) for key in keys if present.get(key.lower()) != new.get(key.lower())
            )
            if changes:
                outcomes[index][node] = changes
            staying.append(_lowered({**present, **{key.lower(): value for key, value in changes}}))
        return [], staying
    flags = {lines.values[index].get("flags") for index in own}
    kept = {"Flags": flag} if len(flags) == 1 and (flag := flags.pop()) and names == ("gpu",) else {}
    if len(flags) > 1 and names == ("gpu",):
        raise lines.entries[own[0]].fault(
            f"the GPUs of {node} have differing Flags, which would be lost. Edit it by hand."
        )
    for index in own:
        outcomes[index][node] = None
    added = [{**record, **kept} for record in records]
    return added, staying + [_lowered(record) for record in added]


def _set_autodetect(lines: Lines, node: str, method: str, outcomes: _Outcomes) -> list[Record]:
    """Gives the record to add, if the general setting is not the one wanted."""
    for index in lines.by_node.get(node, ()) if node else lines.shared:
        if "autodetect" in lines.values[index] and outcomes[index].get(node, ()) is not None:
            stays = "name" in lines.values[index]
            outcomes[index][node] = (*(outcomes[index].get(node) or ()), ("AutoDetect", None)) if stays else None
    general = lines.autodetect("") if node else ""
    return [] if general == method else [{"AutoDetect": method or "off"}]


def _joiners(lines: Lines, outcomes: _Outcomes, additions: dict[str, list[Record]]) -> dict[int, list[str]]:
    """A node joins the lines of others where they say the same, in the same order."""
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
    document: Document, entry: Entry, nodes: Sequence[str], outcomes: Mapping[str, _Frozen | None], joiners: list[str]
) -> None:
    groups: dict[_Frozen | None, list[str]] = {(): []}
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
        document.add(
            [f"NodeName={hostlist.fold(n)} {slurm_text.copied(text, entry.statement, c)}" for c, n in parts], entry
        )


def _new_lines(additions: Mapping[str, Sequence[Record]]) -> list[str]:
    alike = defaultdict(list)
    for node in hostlist.in_order(additions):
        alike[tuple(map(slurm_text.line_of, additions[node]))].append(node)
    prefixes = {lines: f"NodeName={hostlist.fold(nodes)} " * any(nodes) for lines, nodes in alike.items()}
    return [prefix + line for lines, prefix in prefixes.items() for line in lines]
