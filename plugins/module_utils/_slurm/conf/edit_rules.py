"""Edits of slurm.conf and cgroup.conf. Each gives the edited document, once that reads back as intended."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from ..._base.errors import ContentError, GpufleetError, about
from ..._editors import hostlist
from . import slurm_text, value_rules
from .document_text import PARALLEL, RECORDS, Changes, Document, Entry, FrozenChanges, Record
from .slurm_text import name_of

_REPEATING = ("slurmctldhost", "prolog", "epilog", "prologslurmctld", "epilogslurmctld")


def apply(
    document: Document,
    settings: Mapping[str, Any] | None = None,
    nodes: Mapping[str, Any] | None = None,
    partitions: Mapping[str, Any] | None = None,
    replace: Collection[str] = (),
    new_nodes_above: Entry | None = None,
) -> Document:
    """Set settings and records. None removes a key. Lists are merged, except those in `replace`."""
    replace = [name_of(key) for key in replace]
    with about(document.path):
        wanted = _set_settings(document, settings or {}, replace)
        wanted_nodes = _set_nodes(document, _by_name(nodes or {}, "nodes"), replace, new_nodes_above)
        wanted_partitions = _set_partitions(document, _by_name(partitions or {}, "partitions"), replace)
    edited = document.edited()
    if edited is not document:
        _verify(document.path, {name: edited.values(name) for name in edited.definitions}, wanted)
        _verify(document.path, meanings(edited.nodes), wanted_nodes, new=wanted_nodes.keys() - document.nodes.keys())
        new_partitions = wanted_partitions.keys() - document.partitions.keys()
        _verify(document.path, meanings(edited.partitions), wanted_partitions, new=new_partitions)
    return edited


def _by_name(asked: Mapping[str, Any], option: str) -> dict[str, dict[str, str | None]]:
    found: dict[str, dict[str, str | None]] = {}
    for title, values in asked.items():
        checked = value_rules.checked({} if values is None else values, f"{option}: {title}")
        if clash := next((key for key in checked if name_of(key) in RECORDS), None):
            raise ContentError(f"{clash} cannot be set for {title}. Its name is the key under {option}.")
        if not re.fullmatch(r"[\w.,\[\]-]+", str(title), re.ASCII) or str(title).upper() in ("DEFAULT", "ALL"):
            raise ContentError(f"{title!r} in {option} is not a name or a host list. Name each that is to change.")
        names = hostlist.expand(str(title))
        for name, own in zip(names, _for_each_node(checked, len(names), str(title))):
            found[name] = _overlaid(found.get(name, {}), own)
        if len(found) > hostlist.MAX_NAMES:
            raise ContentError(f"{option} has over a million names. Check its ranges.")
    return found


def _overlaid(earlier: Changes, later: Changes) -> dict[str, str | None]:
    """Join two sets of changes. A later key replaces an earlier one, however that is spelled."""
    kept = {key: value for key, value in earlier.items() if name_of(key) not in map(name_of, later)}
    return {**kept, **later}


def _for_each_node(values: Changes, count: int, title: str) -> list[Changes]:
    """List the values of each of `count` nodes, which differ where a key lists one for each."""
    lists = {
        key: hostlist.expand(f"[{value}]" if re.fullmatch(r"\d+-[\d,-]+", value) else value)
        for key, value in values.items()
        if value and count > 1 and name_of(key) in PARALLEL
    }
    for key, entries in lists.items():
        if len(entries) < count and not (len(entries) == 1 and name_of(key) in ("port", "nodehostname", "nodeaddr")):
            raise ContentError(f"{key} has {len(entries)} entries for the {count} nodes of {title}. Give one for each.")
    if not lists:
        return [values] * count
    return [{**values, **{key: entries[n % len(entries)] for key, entries in lists.items()}} for n in range(count)]


def _set_settings(document: Document, settings: Mapping[str, Any], replace: Collection[str]) -> dict[str, list[str]]:
    wanted = {name: document.values(name) for name in document.definitions}
    added = []
    for key, value in value_rules.checked(settings, "settings").items():
        name = name_of(key)
        entries = document.definitions.get(name, [])
        is_list = isinstance(settings.get(key), list)
        if name in RECORDS:
            raise ContentError(f"{key} starts a record, and is no setting. Use nodes or partitions.")
        if value is None:
            for entry in entries:
                document.remove(entry)
            wanted.pop(name, None)
        elif name in _REPEATING and (is_list or len(entries) > 1) and name not in replace:
            lines = [value_rules.text_of(item, key) for item in settings[key]] if is_list else [value]
            missing = [line for line in dict.fromkeys(lines) if line not in wanted.get(name, [])]
            if missing and not is_list:
                raise entries[-1].fault(
                    f"{key} is set {len(entries)} times, and Slurm may use every one. To add another, give the value "
                    "as a list."
                )
            new_lines = [slurm_text.line_of({key: line}) for line in missing]
            if entries:
                document.add(new_lines, entries[-1])
            else:
                added += new_lines
            if missing:
                wanted.setdefault(name, []).extend(missing)
        elif entries:
            with entries[-1].blamed():
                wanted[name][-1] = value_rules.merged(key, wanted[name][-1], value, replace) or ""
            document.change(entries[-1], {key: wanted[name][-1]})
        else:
            added.append(slurm_text.line_of({key: value}))
            wanted[name] = [value]
    own = [entry for entries in document.definitions.values() for entry in entries if entry.path == document.path]
    document.add(added, max(own, key=lambda entry: entry.statement.start, default=None))
    return wanted


def _changes(record: Record, present: Changes, asked: Changes, replace: Collection[str]) -> FrozenChanges:
    with record.entry.blamed():
        values = {key: value_rules.merged(key, present.get(name_of(key)), v, replace) for key, v in asked.items()}
    for key, value in values.items():
        if value is None and name_of(key) in present.keys() - record.entry.statement.values.keys():
            raise record.entry.fault(
                f"{key} comes from a DEFAULT record above, so it cannot be removed here. Give it a value instead, or "
                "edit the DEFAULT record."
            )
    return tuple((key, value) for key, value in values.items() if value != present.get(name_of(key)))


def _after_changes(values: Changes, changes: FrozenChanges) -> Changes:
    if not changes:
        return values
    return slurm_text.without_removed({**values, **{name_of(key): value for key, value in changes}})


def meanings(records: Mapping[str, Record]) -> dict[str, Changes]:
    """Give each record's values, where a list with an entry for each node counts as the node's own entry."""
    found: dict[str, Changes] = {}
    for name, record in records.items():
        if name not in found:
            with record.entry.blamed():
                found.update(zip(record.names, _for_each_node(record.values, len(record.names), name)))
    return found


def _set_nodes(
    document: Document, asked: Mapping[str, Changes], replace: Collection[str], above: Entry | None
) -> dict[str, Changes]:
    wanted = meanings(document.nodes)
    touched = {id(document.nodes[name]): document.nodes[name] for name in asked if name in document.nodes}
    for record in touched.values():
        groups: dict[FrozenChanges, list[str]] = {(): []}  # those that do not change keep the line
        for name in record.names:
            changes = _changes(record, wanted[name], asked[name], replace) if name in asked else ()
            wanted[name] = _after_changes(wanted[name], changes)
            groups.setdefault(_with_lists_blank(changes), []).append(name)
        parts = [(dict(changes), names) for changes, names in groups.items() if names]
        if len(parts) > 1:
            lists = dict.fromkeys(record.values.keys() & PARALLEL, "")
            parts = [({**lists, "NodeName": hostlist.fold(names), **changes}, names) for changes, names in parts]
        document.split(record.entry, [_with_lists_filled(changes, names, wanted) for changes, names in parts])

    fresh: dict[FrozenChanges, list[str]] = {}
    for name in hostlist.in_order(asked.keys() - wanted.keys()):
        values = tuple(slurm_text.without_removed(asked[name]).items())
        wanted[name] = _after_changes({}, values)
        fresh.setdefault(_with_lists_blank(values), []).append(name)
    records = [
        _with_lists_filled({"NodeName": hostlist.fold(names), **dict(values)}, names, wanted)
        for values, names in fresh.items()
    ]
    _add_records(document, "nodename", records, above)
    return wanted


def _with_lists_blank(changes: FrozenChanges) -> FrozenChanges:
    """Empty the keys that list a value for each node, so that nodes which differ only there can share a line."""
    return tuple((key, "" if value and name_of(key) in PARALLEL else value) for key, value in changes)


def _with_lists_filled(changes: Changes, names: Sequence[str], wanted: Mapping[str, Changes]) -> Changes:
    """Fill in the keys that list a value for each node, which stand in `changes` as empty."""
    filled: dict[str, str | None] = {}
    for key, value in changes.items():
        if name_of(key) in PARALLEL and value is not None:
            entries = [wanted[name].get(name_of(key)) or "" for name in names]
            if name_of(key) == "port":
                value = entries[0] if len(set(entries)) == 1 else ",".join(entries)
            else:
                value = hostlist.fold(entries)
        filled = _overlaid(filled, {key: value})
    return filled


def _set_partitions(document: Document, asked: Mapping[str, Changes], replace: Collection[str]) -> dict[str, Changes]:
    wanted = meanings(document.partitions)
    fresh = []
    for name, values in asked.items():
        if record := document.partitions.get(name):
            changes = _changes(record, wanted[name], values, replace)
            document.change(record.entry, dict(changes))
        else:
            changes = tuple(values.items())
            fresh.append({"PartitionName": name, **values})
        wanted[name] = _after_changes(wanted.get(name, {}), changes)
    _add_records(document, "partitionname", fresh)
    return wanted


def _add_records(document: Document, kind: str, records: Sequence[Changes], above: Entry | None = None) -> None:
    """Add records below the last of their kind, unless `above` is given."""
    lines = [slurm_text.line_of(slurm_text.without_removed(record)) for record in records]
    if above:
        for line in lines:
            document.add_above(line, above)
        return
    last: Entry | None = next((entry for entry in reversed(document.entries) if entry.statement.kind == kind), None)
    if records and last and document.is_managed(last):
        document.remove(last)  # refuses: another tool defines these
    document.add(lines, last)


def _verify(path: str, found: Mapping[str, Any], wanted: Mapping[str, Any], new: Collection[str] = ()) -> None:
    """Refuse an edit that does not read back as wanted. A `new` record may also take a DEFAULT's values."""
    for name in found.keys() | wanted.keys():
        got, meant = found.get(name), wanted.get(name)
        inherits = name in new and got is not None and meant is not None and meant.items() <= got.items()
        if got != meant and not inherits:
            raise GpufleetError(
                f"{path}: after the edit, {name} would be {got} and not {meant}, so nothing was written. Make this "
                "change by hand."
            )
