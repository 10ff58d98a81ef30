"""Takes nodes out of every place in Slurm's files that names them."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection
from typing import Any

from ..._base.errors import GpufleetError, about
from ..._base.versions import Version
from ..._editors import hostlist, yaml_text
from . import edit_rules, topology_text, value_rules
from .document_text import PARALLEL, Document, Entry, Reader
from .host_list_text import without_names, without_places

_FIRST_WITH_FULL_BLOCKS, _FIRST_WITH_EMPTY_UNITS = (24, 5), (25, 5)
_YAML_NODES = re.compile(
    r"""(?<!\S)#.*|(?<![\w-])(["']?nodes["']?[ \t]*:\s+)(["']?)((?:[\w.-]|\[[\d,-]*\]|,(?=\w))+)\2""", re.ASCII
)


def edited_texts(read: Reader, config: str, names: Collection[str], version: Version) -> dict[str, str]:
    """Give the text without the nodes, of each file that names one, by its path."""
    if not names:
        return {}
    folder, gone = posixpath.dirname(config), set(names)
    main = Document(config, read)
    texts = dict(_main_without(main, gone).texts)
    gres, topology = (
        Document(posixpath.join(folder, name), read, main.get("ClusterName")) for name in ("gres.conf", "topology.conf")
    )
    texts |= _records_without(gres, gone).texts
    gone |= _host_names(main, gone)  # by which a topology may know them too
    texts |= _ours_without(read, topology.path, gone) or _topology_without(topology, gone, version).texts
    if text := read(path := posixpath.join(folder, "topology.yaml")):
        texts |= _ours_without(read, path, gone) or {path: _yaml_without(text, gone, path)}
    return {path: text for path, text in texts.items() if text != (read(path) or "")}


def exclusions_without(value: str, names: Collection[str]) -> str:
    """Shorten SuspendExcNodes. Once it has a count, Slurm splits it at every comma, also between brackets."""
    if ":" not in value:
        return without_names(value, names)
    items = []
    for item in value_rules.items(value):
        hosts, colon, count = item.partition(":")
        left = without_names(hosts, names)
        if "," in left and left != hosts:
            # A set with a count cannot be split. It stays, and Slurm passes over the name that it lacks.
            left = hosts if colon else ",".join(hostlist.expand(left))
        items += [left + colon + count] if left else []
    return ",".join(items)


def _main_without(main: Document, gone: set[str]) -> Document:
    wanted = {name: values for name, values in edit_rules.meanings(main.nodes).items() if name not in gone}
    exclusions = main.definitions.get("suspendexcnodes", [])
    for entry in exclusions:
        with entry.blamed():
            left = exclusions_without(entry.statement.pairs[0].value, gone)
        if left or len(exclusions) > 1:  # or an earlier line would take its place
            main.change(entry, {"SuspendExcNodes": left})
        elif entry.statement.pairs[0].value:
            main.remove(entry)
    edited = _records_without(main, gone)
    found = edit_rules.meanings(edited.nodes)
    if other := [name for name in found.keys() | wanted.keys() if found.get(name) != wanted.get(name)]:
        raise main.nodes[min(other)].entry.fault(
            f"without the nodes that leave, {min(other)} would get other values, so nothing was written. Give it a "
            "line of its own."
        )
    return edited


def _records_without(document: Document, gone: set[str]) -> Document:
    for entry in document.entries:
        kind, values = entry.statement.kind, entry.statement.values
        with entry.blamed():
            if kind in ("nodename", "downnodes"):
                _shorten_record(document, entry, gone)
            elif kind in ("partitionname", "nodeset") and "nodes" in values:
                # An empty list stays, or the partition would take the nodes of a DEFAULT record.
                document.change(entry, {"Nodes": without_names(values["nodes"], gone)})
    return document.edited()


def _shorten_record(document: Document, entry: Entry, gone: set[str]) -> None:
    kind, values = entry.statement.kind, entry.statement.values
    names = hostlist.expand(values[kind])
    if not (places := {place for place, name in enumerate(names) if name in gone}):
        return
    if len(places) == len(names):
        document.remove(entry)
        return
    changes = {kind: without_places(values[kind], places)}
    for key in values.keys() & PARALLEL:
        is_bare = key == "port" and not values[key].startswith("[")  # as in 6001-6004
        entries = f"[{values[key]}]" if is_bare else values[key]
        if len(hostlist.expand(entries)) > 1:
            left = without_places(entries, places)
            changes[key] = left.strip("[]") if is_bare else left
    document.change(entry, changes)


def _host_names(main: Document, gone: set[str]) -> set[str]:
    hosts = {name: values.get("nodehostname") or name for name, values in edit_rules.meanings(main.nodes).items()}
    staying = {word for name, host in hosts.items() if name not in gone for word in (name, host)}
    return {host for name, host in hosts.items() if name in gone} - staying


def _ours_without(read: Reader, path: str, gone: set[str]) -> dict[str, str]:
    """Write our own topology anew, so that it stays ours, and its block size valid."""
    if not (ours := topology_text.parse(text := read(path) or "", path)):
        return {}
    if gone.isdisjoint(ours.places):
        return {path: text}
    return {path: topology_text.render(topology_text.restricted(ours, ours.places.keys() - gone), path)}


def _topology_without(document: Document, gone: set[str], version: Version) -> Document:
    """Before 25.05 Slurm does not start on an empty switch, so that goes too, and in turn its parents."""
    key = "nodes"
    while gone:
        emptied = set()
        for entry in (entry for entry in document.entries if key in entry.statement.values):
            kind, values = entry.statement.kind, entry.statement.values
            with entry.blamed():
                left = without_names(values[key], gone)
            if left == values[key]:
                continue
            if kind == "blockname" and version < _FIRST_WITH_EMPTY_UNITS:
                _check_block(document, entry, len(hostlist.expand(left)), gone, version)
            if left or version >= _FIRST_WITH_EMPTY_UNITS:
                document.change(entry, {key: left or None})
            else:
                document.remove(entry)
                emptied.add(values[kind])
        document, key, gone = document.edited(), "switches", emptied
    return document


def _check_block(document: Document, entry: Entry, count: int, gone: set[str], version: Version) -> None:
    least = 1
    if version >= _FIRST_WITH_FULL_BLOCKS:  # the first of BlockSizes, or else the size of the first block
        values = [one.statement.values for one in document.entries]
        sizes = [one["blocksizes"].partition(",")[0] for one in values if "blocksizes" in one]
        first = next(one.get("nodes", "") for one in values if "blockname" in one)
        least = int(sizes[-1]) if sizes and sizes[-1].isdigit() else len(set(hostlist.expand(first)) - gone)
    if count < max(least, 1):
        raise entry.fault(
            f"this block would have {count} nodes, and Slurm does not start on fewer than {max(least, 1)}, so nothing "
            "was written. Arrange the blocks without the nodes that leave, and run again."
        )


def _yaml_without(text: str, gone: set[str], path: str) -> str:
    def shortened(match: re.Match[str]) -> str:
        if not match[1]:  # a comment
            return match[0]
        left = without_names(match[3], gone)
        return match[1] + (f"{match[2]}{left}{match[2]}" if left or match[2] else '""')

    with about(path):
        found = yaml_text.mappings(text)
        if (wanted := _data_without(found, gone)) == found:
            return text
        edited = _YAML_NODES.sub(shortened, text)
        # In a torus, a node's place in the list is its position.
        moves_a_torus = any(old.get("torus3d") != new.get("torus3d") for old, new in zip(found, wanted))
        if moves_a_torus or yaml_text.mappings(edited) != wanted:
            raise GpufleetError(
                f"{path}: the nodes are in a torus, or in a list that is not one word after `nodes:`, so nothing was "
                "written. Take them out of this file yourself, and run again."
            )
    return edited


def _data_without(data: Any, gone: set[str], key: str = "") -> Any:
    if isinstance(data, dict):
        return {name: _data_without(value, gone, name) for name, value in data.items()}
    if isinstance(data, list):
        return [_data_without(item, gone, key) for item in data]
    return without_names(data, gone) if key == "nodes" and isinstance(data, str) else data
