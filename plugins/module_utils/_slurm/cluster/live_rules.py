"""Finds what was set with scontrol, which Slurm forgets when it reads its files, so that it can be set again.

A live value that differs from the text that the controller loaded came from scontrol, and a value in the file that
differs from that text is a newer edit, which wins. Where the loaded text is not known, what the file states wins.
"""

from __future__ import annotations

import re
from collections.abc import Mapping

from ..._editors import hostlist
from ..conf import value_rules
from ..conf.document_text import Document
from ..running_rules import Running
from . import shown_value_rules
from .plan_rules import Kept

_POWER_SAVING = ("SuspendExcNodes", "SuspendExcParts", "SuspendExcStates")
_FOR_ALL_PARTITIONS = ("PreemptMode", "DisableRootJobs", "OverTimeLimit")
_DERIVED = ("PartitionName", "Nodes", "NodeSets", "TotalCPUs", "TotalNodes", "TRES", "SelectTypeParameters")
# Keys of a partition that scontrol shows under another's name, or in another's place.
_FAMILIES = {
    "defcpupergpu|defmempergpu|jobdefaults": "jobdefaults",
    "defmemper.*": "defmem",
    "maxmemper.*": "maxmem",
    ".*accounts": "accounts",
    "(?:allow|deny)qos": "allowqos",
    "exclusive.*|oversubscribe": "oversubscribe",
    "priority(?:tier|jobfactor)?": "priority",
}
_LARGEST_WEIGHTS = ("INFINITE", "UNLIMITED", "4294967294", "4294967295")


def baseline(main: Document) -> str:
    """Pick the lines that `kept` compares. No others are stored, since they may hold a password."""
    kinds = ("nodename", "partitionname", *map(str.lower, (*_POWER_SAVING, *_FOR_ALL_PARTITIONS)))
    return "".join(line for line in main.flattened().splitlines(True) if line.partition("=")[0].lower() in kinds)


def kept(running: Running, loaded: Document | None, found: Document, planned: Document) -> tuple[Kept, list[str]]:
    """Give what to set again, and a line for each live value that gives way. `found` is the unedited file."""
    displaced: list[str] = []
    nodes = {}
    for name, live in running.nodes.items():
        if name in found.nodes and name in planned.nodes:
            earlier = (loaded.nodes[name] if loaded and name in loaded.nodes else found.nodes[name]).values
            wanted = planned.nodes[name].values
            values = _features(live, earlier, wanted, is_exact=bool(loaded))
            was, will_be = _weight(earlier.get("weight", "1")), _weight(wanted.get("weight", "1"))
            if _weight(live["Weight"]) not in (was, will_be):
                if was == will_be and (loaded or "weight" not in earlier):
                    values["Weight"] = live["Weight"]
                else:
                    displaced.append(f"NodeName={name} Weight={live['Weight']}")
            if values:
                nodes[name] = values
    settings = {key: _exclusion(key, running, loaded, planned) for key in _POWER_SAVING}
    partitions = {name: _partition(name, live, loaded, planned) for name, live in running.partitions.items()}
    for name, live in running.partitions.items():
        if lost := _overruled(name, live, partitions[name], loaded, planned):
            displaced.append(f"PartitionName={name} {' '.join(lost)}")
    stated = {key: value for key, value in settings.items() if value is not None}
    return {"settings": stated, "nodes": nodes, "partitions": partitions}, displaced


def with_unfinished(fresh: Kept, unfinished: Kept) -> Kept:
    """Add what an earlier run left unset, when it was cut after the controller had loaded its files."""
    return {
        "settings": {**unfinished["settings"], **fresh["settings"]},
        "nodes": {**unfinished["nodes"], **fresh["nodes"]},
        "partitions": {**fresh["partitions"], **unfinished["partitions"]},
    }


def updates(wanted: Kept, running: Running) -> list[list[str]]:
    """Give the arguments of each `scontrol update` that brings back what is gone."""
    found = [
        [f"{key}={value}"]
        for key, value in wanted["settings"].items()
        if _plain(running.settings.get(key.lower(), "")) != value
    ]
    alike: dict[tuple[str, ...], list[str]] = {}
    for name, values in wanted["nodes"].items():
        live = running.nodes.get(name)
        if live and any(set(_items(live.get(key, ""))) != set(_items(value)) for key, value in values.items()):
            alike.setdefault(tuple(f"{key}={value}" for key, value in values.items()), []).append(name)
    found += [[f"NodeName={hostlist.fold(hostlist.in_order(names))}", *pairs] for pairs, names in alike.items()]
    for name, values in wanted["partitions"].items():
        live = running.partitions.get(name, values)
        if pairs := [f"{key}={_plain(value)}" for key, value in values.items() if live.get(key) != value]:
            found.append([f"PartitionName={name}", *pairs])
    return found


def _features(
    live: Mapping[str, str], earlier: Mapping[str, str], wanted: Mapping[str, str], *, is_exact: bool
) -> dict[str, str]:
    available, active = _items(live.get("AvailableFeatures", "")), _items(live.get("ActiveFeatures", ""))
    was, will_be = _items(earlier.get("features", "")), _items(wanted.get("features", ""))
    removed = set(was) - set(available) if is_exact else set()
    added = [feature for feature in available if feature not in was]
    result = [feature for feature in dict.fromkeys((*will_be, *added)) if feature not in removed]
    inactive = set(available) - set(active)
    if set(result) == set(will_be) and not inactive:
        return {}
    return {
        "AvailableFeatures": ",".join(result),
        "ActiveFeatures": ",".join(feature for feature in result if feature not in inactive),
    }


def _exclusion(key: str, running: Running, loaded: Document | None, planned: Document) -> str | None:
    """Give the value to set, or None if the file's stands. If both have changed, what either excludes stays awake."""
    live, will_be = _plain(running.settings.get(key.lower(), "")), planned.get(key)
    was = loaded.get(key) if loaded else None
    if live.lower() in (will_be.lower(), will_be.lower() if was is None else was.lower()):
        return None
    if was == will_be:
        return live
    return ",".join(dict.fromkeys((*_items(will_be), *_items(live))))


def _partition(name: str, live: Mapping[str, str], loaded: Document | None, planned: Document) -> dict[str, str]:
    earlier, wanted = _stated(name, loaded) if loaded else {}, _stated(name, planned)
    edited = {_family(key) for key in earlier.keys() | wanted.keys() if earlier.get(key) != wanted.get(key)}
    return {key: value for key, value in live.items() if key not in _DERIVED and _family(key) not in edited}


def _overruled(
    name: str, live: Mapping[str, str], staying: Mapping[str, str], loaded: Document | None, planned: Document
) -> list[str]:
    """List the running values that the file replaces, but for those that are known to come from its earlier text."""
    texts = [_stated(name, main) for main in (planned, loaded) if main]
    lost = []
    for key, value in live.items():
        if key in _DERIVED or key in staying or value == "NONE":  # with NONE, the cluster's value counts
            continue
        written = [shown_value_rules.written_for(key, stated) for stated in texts]
        # A key that is new or deleted in the file is an edit, whose effect is meant.
        if all(text is not None and not shown_value_rules.agree(key, value, text) for text in written):
            lost.append(f"{key}={_plain(value)}")
    return lost


def _stated(partition: str, main: Document) -> dict[str, str]:
    general = {key.lower(): main.get(key) for key in _FOR_ALL_PARTITIONS if main.get(key)}
    return {**general, **(main.partitions[partition].values if partition in main.partitions else {})}


def _family(key: str) -> str:
    return next((family for keys, family in _FAMILIES.items() if re.fullmatch(keys, key.lower())), key.lower())


def _weight(text: str) -> str:
    return _LARGEST_WEIGHTS[0] if text.upper() in _LARGEST_WEIGHTS else text.lstrip("0")


def _plain(value: str) -> str:
    return "" if value in ("(null)", "N/A") else value


def _items(value: str) -> list[str]:
    return value_rules.items(_plain(value))
