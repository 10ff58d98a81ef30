"""Edits of slurm.conf and cgroup.conf. Each gives the edited document, once that reads back as intended."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from ..._base.errors import ContentError, GpufleetError, about
from ..._editors import hostlist
from . import slurm_text, value_rules
from .document_text import PARALLEL, RECORDS, Changes, Document, Entry, Record
from .slurm_text import name_of

_REPEATING = ("slurmctldhost", "prolog", "epilog", "prologslurmctld", "epilogslurmctld")
_Frozen = tuple[tuple[str, "str | None"], ...]


def apply(
    document: Document,
    settings: Mapping[str, Any] | None = None,
    nodes: Mapping[str, Any] | None = None,
    partitions: Mapping[str, Any] | None = None,
    replace: Collection[str] = (),
    new_nodes_above: Entry | None = None,
) -> Document:
    """A value of None removes its key. Lists are merged, apart from the keys in `replace`."""
    replace = [name_of(key) for key in replace]
    with about(document.path):
        wanted = _set_settings(document, settings or {}, replace)
        wanted_nodes = _set_nodes(document, _by_name(nodes or {}, "nodes"), replace, new_nodes_above)
        wanted_partitions = _set_partitions(document, _by_name(partitions or {}, "partitions"), replace)
    edited = document.edited()
    if edited is not document:
        _verify(document.path, {name: edited.values(name) for name in edited.definitions}, wanted)
        _verify(document.path, _meanings(edited.nodes), wanted_nodes, new=wanted_nodes.keys() - document.nodes.keys())
        new = wanted_partitions.keys() - document.partitions.keys()
        _verify(document.path, _meanings(edited.partitions), wanted_partitions, new)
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
        for name, own in zip(names, _dealt(checked, len(names), str(title))):
            found[name] = {
                **{k: v for k, v in found.get(name, {}).items() if name_of(k) not in map(name_of, own)},
                **own,
            }
        if len(found) > hostlist.MAX_NAMES:
            raise ContentError(f"{option} has over a million names. Check its ranges.")
    return found


def _dealt(values: Changes, count: int, title: str) -> list[Changes]:
    """The values of each of `count` nodes, which differ where a key lists one for each."""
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
    wanted, added = {name: document.values(name) for name in document.definitions}, []
    for key, value in value_rules.checked(settings, "settings").items():
        name = name_of(key)
        entries = document.definitions.get(name, [])
        if name in RECORDS:
            raise ContentError(f"{key} starts a record, and is no setting. Use nodes or partitions.")
        if value is None:
            for entry in entries:
                document.remove(entry)
            wanted.pop(name, None)
        elif name in _REPEATING and (isinstance(settings[key], list) or len(entries) > 1) and name not in replace:
            lines = (
                [value_rules.text_of(item, key) for item in settings[key]]
                if isinstance(settings[key], list)
                else [value]
            )
            missing = [line for line in dict.fromkeys(lines) if line not in wanted.get(name, [])]
            if missing and not isinstance(settings[key], list):
                raise entries[-1].fault(
                    f"{key} stands {len(entries)} times, and each may count. To add one, give a list."
                )
            new_lines = [slurm_text.line_of({key: line}) for line in missing]
            document.add(new_lines, entries[-1]) if entries else added.extend(new_lines)
            wanted.update({name: wanted.get(name, []) + missing} if missing else {})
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


def _changes(record: Record, present: Changes, asked: Changes, replace: Collection[str]) -> _Frozen:
    with record.entry.blamed():
        values = {key: value_rules.merged(key, present.get(name_of(key)), v, replace) for key, v in asked.items()}
    for key, value in values.items():
        if value is None and name_of(key) in present.keys() - record.entry.statement.values.keys():
            raise record.entry.fault(f"{key} comes from a DEFAULT record above, so it cannot be removed here. Set it.")
    return tuple((key, value) for key, value in values.items() if value != present.get(name_of(key)))


def _with(values: Changes, changes: _Frozen) -> Changes:
    if not changes:
        return values
    return {name: v for name, v in {**values, **{name_of(key): v for key, v in changes}}.items() if v is not None}


def _meanings(records: Mapping[str, Record]) -> dict[str, Changes]:
    found: dict[str, Changes] = {}
    for name, record in records.items():
        if name not in found:
            with record.entry.blamed():
                found.update(zip(record.names, _dealt(record.values, len(record.names), name)))
    return found


def _set_nodes(
    document: Document, asked: Mapping[str, Changes], replace: Collection[str], above: Entry | None
) -> dict[str, Changes]:
    wanted = _meanings(document.nodes)
    touched = {id(record): record for name in asked if (record := document.nodes.get(name))}
    for record in touched.values():
        groups: dict[_Frozen, list[str]] = {(): []}  # those that do not change keep the line
        for name in record.names:
            changes = _changes(record, wanted[name], asked[name], replace) if name in asked else ()
            wanted[name] = _with(wanted[name], changes)
            groups.setdefault(
                tuple((k, v and "") if name_of(k) in PARALLEL else (k, v) for k, v in changes), []
            ).append(name)
        parts = [(dict(changes), names) for changes, names in groups.items() if names]
        if len(parts) > 1:
            parts = [({"NodeName": hostlist.fold(names), **changes}, names) for changes, names in parts]
            parts = [({**dict.fromkeys(record.values.keys() & PARALLEL, ""), **c}, names) for c, names in parts]
        document.split(record.entry, [_with_lists(changes, names, wanted) for changes, names in parts])

    fresh: dict[_Frozen, list[str]] = {}
    for name in hostlist.in_order(asked.keys() - wanted.keys()):
        values = tuple((key, value) for key, value in asked[name].items() if value is not None)
        wanted[name] = _with({}, values)
        fresh.setdefault(tuple((k, "" if name_of(k) in PARALLEL else v) for k, v in values), []).append(name)
    records = [_with_lists({"NodeName": hostlist.fold(names), **dict(v)}, names, wanted) for v, names in fresh.items()]
    _add_records(document, "nodename", records, above)
    return wanted


def _with_lists(changes: Changes, names: Sequence[str], wanted: Mapping[str, Changes]) -> Changes:
    """Fills in the keys that list a value for each node, which stand in `changes` as empty."""
    filled: dict[str, str | None] = {}
    for key, value in changes.items():
        if name_of(key) in PARALLEL and value is not None:
            entries = [wanted[name].get(name_of(key)) or "" for name in names]
            is_port = name_of(key) == "port"
            value = (entries[0] if len(set(entries)) == 1 else ",".join(entries)) if is_port else hostlist.fold(entries)
        filled = {k: v for k, v in filled.items() if name_of(k) != name_of(key)} | {key: value}
    return filled


def _set_partitions(document: Document, asked: Mapping[str, Changes], replace: Collection[str]) -> dict[str, Changes]:
    wanted, fresh = _meanings(document.partitions), []
    for name, values in asked.items():
        if record := document.partitions.get(name):
            changes = _changes(record, wanted[name], values, replace)
            document.change(record.entry, dict(changes))
        else:
            changes = tuple(values.items())
            fresh.append({"PartitionName": name, **values})
        wanted[name] = _with(wanted.get(name, {}), changes)
    _add_records(document, "partitionname", fresh)
    return wanted


def _add_records(document: Document, kind: str, records: Sequence[Changes], above: Entry | None = None) -> None:
    """Below the last of their kind, unless `above` is given."""
    lines = [slurm_text.line_of({k: v for k, v in record.items() if v is not None}) for record in records]
    if above:
        for line in lines:
            document.add_above(line, above)
        return
    last: Entry | None = next((entry for entry in reversed(document.entries) if entry.statement.kind == kind), None)
    if records and last and document.is_managed(last):
        document.remove(last)  # refuses: another tool defines these
    document.add(lines, last)


def _verify(path: str, found: Mapping[str, Any], wanted: Mapping[str, Any], new: Collection[str] = ()) -> None:
    """A `new` record may also take values from a DEFAULT above it."""
    for name in found.keys() | wanted.keys():
        got, meant = found.get(name), wanted.get(name)
        if got != meant and not (
            name in new and got is not None and meant is not None and meant.items() <= got.items()
        ):
            raise GpufleetError(
                f"{path}: after the edit, {name} would be {got} and not {meant}, so nothing was written."
            )
