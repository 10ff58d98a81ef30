"""Finds where the running controller differs from its files, so that reading them would do harm."""

from __future__ import annotations

from collections.abc import Mapping

from ..._editors import hostlist
from ..conf import gres_rules, value_rules
from ..conf.document_text import Document
from ..running_rules import Loaded
from .draft_rules import listed, partition_members

_ENDING_JOBS = """SelectType SelectTypeParameters ProctrackType TaskPlugin JobAcctGatherType SwitchType AuthType
ClusterName StateSaveLocation SlurmdSpoolDir SlurmctldPort SlurmdPort""".split()


def under_jobs(main: Document, settings: Mapping[str, str], nodes: Loaded) -> str | None:
    """Name an edit on disk that would end jobs once it is loaded."""
    for key in _ENDING_JOBS:
        on_disk, running = _words(main.get(key)), _words(settings.get(key.lower(), ""))
        if running and not on_disk <= running and "%" not in main.get(key):
            return f"{key} is {main.get(key)} in the file, but slurmctld runs with {settings[key.lower()]}"
    busy = [
        name
        for name, node in nodes.items()
        if node["State"].startswith(("ALLOC", "MIX")) and "DYNAMIC" not in node["State"]
    ]
    if gone := [name for name in busy if name not in main.nodes]:
        return f"{listed(gone)} run jobs, and are no longer defined in the file"
    counts = {name: gres_rules.gpu_count(nodes[name].get("Gres", "")) for name in busy}
    resized = [
        name for name in busy if counts[name] not in (0, gres_rules.gpu_count(main.nodes[name].values.get("gres", "")))
    ]
    return f"{listed(resized)} run jobs, and have another number of GPUs in the file" if resized else None


def untried_plugin(main: Document, settings: Mapping[str, str]) -> str | None:
    """Name a plugin of the file that the controller has not loaded. Only a start tells whether it can."""
    for key in (key for key in main.definitions if key.endswith(("type", "plugin"))):
        running = _words(settings.get(key, ""))
        if running and not _words(main.get(key)) <= running:
            return f"{main.get(key)}, but slurmctld runs with {settings[key]}"
    return None


def of_partitions(
    main: Document, partitions: Loaded, earlier: Document | None = None, *, is_restart: bool
) -> str | None:
    """Name what a partition would lose. An edit since `earlier`, the loaded text if known, is meant."""
    flags = "" if is_restart else main.get("ReconfigFlags")
    if value_rules.has(flags, "KeepPartInfo"):
        return None
    members, earlier_members = partition_members(main), partition_members(earlier) if earlier else {}
    for name, loaded in partitions.items():
        if name not in main.partitions:
            return f"the partition {name} exists"
        records = [one.partitions[name] for one in (main, earlier) if one and name in one.partitions]
        states = [record.values.get("state", "UP").upper() for record in records]
        if loaded["State"] not in states and not value_rules.has(flags, "KeepPartState"):
            return f"the partition {name} is {loaded['State']}"
        if loaded.get("NodeSets", "(null)") != "(null)":  # its nodes follow from the sets, and were not listed by hand
            continue
        running, were = set(hostlist.expand(loaded["Nodes"].replace("(null)", ""))), earlier_members.get(name, set())
        if extra := (running & main.nodes.keys()) - members[name] - were:
            return f"the partition {name} has {listed(list(extra))}"
        gone = (members[name] & were & main.nodes.keys()) - running
        if taken_out := [node for node in gone if main.nodes[node].values.get("state", "").upper() != "FUTURE"]:
            return f"the partition {name} lacks {listed(taken_out)}"
    return None


def _words(value: str) -> set[str]:
    plain = value.lower().replace("cons_res", "cons_tres")
    return {word.rstrip("/").rpartition("/")[2] for word in plain.split(",")} - {"", "none", "(null)"}
