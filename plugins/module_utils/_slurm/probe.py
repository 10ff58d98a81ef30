"""What Slurm's files and its controller say of this node."""

from __future__ import annotations

import os
from typing import Any

from .._base import versions
from .._base.errors import GpufleetError
from .._editors import hostlist
from . import client, copies, daemons, default_rules, identity, scripts
from .cluster import topology_rules
from .conf import gres_edit_rules
from .conf.document_text import Document

_CONTROLLER_SECONDS = 3


def node() -> dict[str, Any]:
    name, main = identity.node()
    seen: dict[str, Any] = {"name": name, "config": main.path, "version": daemons.version(), "values": None}
    if name not in main.nodes and "-Z" not in daemons.flags(daemons.NODE):
        return {**seen, "has_failed": daemons.has_config_server() and daemons.NODE.state().activity == "failed"}
    view = _controllers_view(main, name, seen["version"])
    if name in main.nodes:
        seen["values"] = main.nodes[name].values
    elif view["state"]:  # a dynamic node
        seen["values"] = {"gres": view["state"]["Gres"]}
    else:
        return seen
    gres, cgroup = (
        Document(copies.path_of(file, main.path), copies.read, main.get("ClusterName"))
        for file in ("gres.conf", "cgroup.conf")
    )
    lines = gres_edit_rules.Lines(gres)
    devices = lines.gpu_files(name)
    return {
        **seen,
        "autodetect": lines.autodetect(name),
        "has_nvml": daemons.has_nvml(main.get("PluginDir")),
        "files": len(list(filter(None, devices))),
        "types": dict(lines.gpu_types(name)),
        "gone": [path for device in devices for path in device.split(",") if path and not os.path.exists(path)],
        "cores": [record["cores"] for record in lines.records(name) if "cores" in record],
        "constrains_devices": cgroup.get("ConstrainDevices").lower() in ("yes", "true", "1", "up")
        and "cgroup" in main.get("TaskPlugin").lower(),
        "missing_scripts": scripts.missing(main, os.path.dirname(main.path)),
        **view,
    }


def _controllers_view(main: Document, name: str, version: str | None) -> dict[str, Any]:
    if not daemons.is_running(daemons.NODE):
        return {
            "state": None,
            "silence": "slurmd does not run",
            "has_failed": daemons.NODE.state().activity == "failed",
        }
    try:
        state = client.node(main.path, name, _CONTROLLER_SECONDS)
        return {"state": state, "is_unplaced": _is_unplaced(main, name, versions.parse(version))}
    except GpufleetError as error:
        return {"state": None, "silence": str(error)}


def _is_unplaced(main: Document, name: str, version: versions.Version) -> bool:
    """Whether there are switches or blocks, and none of them has this node."""
    text = copies.read(path := copies.path_of("topology.yaml", main.path))
    if text is not None and version >= default_rules.FIRST_WITH_TOPOLOGY_YAML:
        topologies = topology_rules.names_in(text, path)
    else:
        topologies = [topology_rules.DEFAULT] if topology_rules.is_in_use(main) else []
    units = [names for one in topologies for names in client.topology(main.path, one, _CONTROLLER_SECONDS).values()]
    return bool(units) and not any(name in hostlist.expand(names) for names in units)
