"""What Slurm's files and its controller say of this node."""

from __future__ import annotations

import os
from typing import Any

from ..._errors import GpufleetError
from ..._formats import hostlist, versions
from ..._formats.slurm_document import Document
from ..._host import slurm, slurm_client
from ..._rules import gres_edit, slurm_defaults, slurm_topology
from .. import slurm_copies, slurm_identity, slurm_scripts

_CONTROLLER_SECONDS = 3


def node() -> dict[str, Any]:
    name, main = slurm_identity.node()
    seen: dict[str, Any] = {"name": name, "config": main.path, "version": slurm.version(), "values": None}
    if name not in main.nodes and "-Z" not in slurm.flags(slurm.NODE):
        return {**seen, "has_failed": slurm.has_config_server() and slurm.NODE.state().activity == "failed"}
    view = _controllers_view(main, name, seen["version"])
    if name in main.nodes:
        seen["values"] = main.nodes[name].values
    elif view["state"]:  # a dynamic node
        seen["values"] = {"gres": view["state"]["Gres"]}
    else:
        return seen
    gres, cgroup = (
        Document(slurm_copies.path_of(file, main.path), slurm_copies.read, main.get("ClusterName"))
        for file in ("gres.conf", "cgroup.conf")
    )
    lines = gres_edit.Lines(gres)
    devices = lines.gpu_files(name)
    return {
        **seen,
        "autodetect": lines.autodetect(name),
        "has_nvml": slurm.has_nvml(main.get("PluginDir")),
        "files": len(list(filter(None, devices))),
        "types": dict(lines.gpu_types(name)),
        "gone": [path for device in devices for path in device.split(",") if path and not os.path.exists(path)],
        "cores": [record["cores"] for record in lines.records(name) if "cores" in record],
        "constrains_devices": cgroup.get("ConstrainDevices").lower() in ("yes", "true", "1", "up")
        and "cgroup" in main.get("TaskPlugin").lower(),
        "missing_scripts": slurm_scripts.missing(main, os.path.dirname(main.path)),
        **view,
    }


def _controllers_view(main: Document, name: str, version: str | None) -> dict[str, Any]:
    if not slurm.is_running(slurm.NODE):
        return {"state": None, "silence": "slurmd does not run", "has_failed": slurm.NODE.state().activity == "failed"}
    try:
        state = slurm_client.node(main.path, name, _CONTROLLER_SECONDS)
        return {"state": state, "is_unplaced": _is_unplaced(main, name, versions.parse(version))}
    except GpufleetError as error:
        return {"state": None, "silence": str(error)}


def _is_unplaced(main: Document, name: str, version: versions.Version) -> bool:
    """Whether there are switches or blocks, and none of them has this node."""
    text = slurm_copies.read(path := slurm_copies.path_of("topology.yaml", main.path))
    if text is not None and version >= slurm_defaults.FIRST_WITH_TOPOLOGY_YAML:
        topologies = slurm_topology.names_in(text, path)
    else:
        topologies = [slurm_topology.DEFAULT] if slurm_topology.is_in_use(main) else []
    units = [
        names for one in topologies for names in slurm_client.topology(main.path, one, _CONTROLLER_SECONDS).values()
    ]
    return bool(units) and not any(name in hostlist.expand(names) for names in units)
