"""The doctor's check that Slurm's idea of this node and its GPUs holds."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from .._base import versions
from .._base.errors import GpufleetError
from .._editors import hostlist
from .._system.check_rules import ERROR, WARNING, Absent, Check, Finding, Judgement, Probe, Unchecked, some
from .._system.fact_types import NvmlGpu
from .._system.own_names import AWAITS_UPGRADE
from .._system.seen_rules import Seen
from . import daemons, default_rules, running_rules
from .conf import gres_rules

# The probe imports the readers of Slurm's files late, so that a node without slurmd does not compile them.

_CONTROLLER_SECONDS = 3
_FIRST_WITH_SOCKET_RULE = (24, 11)
_LEFT_BY_A_RUN = ("gpufleet upgrade: ", "gpufleet remove: ", "gpufleet retire: ", "gpufleet mig: ")
_REWRITE = "Run site.yml or the role slurm_gpu to tell Slurm of the node's real GPUs. Then resume the node."
_AFFINITY_FIX = (
    "In gres.conf, give whole sockets in Cores, or leave Cores out. With AutoDetect, set "
    "SlurmdParameters=numa_node_as_socket or l3cache_as_socket. Then resume the node."
)


class SlurmNode(NamedTuple):
    name: str
    config: str
    version: str | None
    has_failed: bool = False  # its slurmd
    state: Mapping[str, str] = {}  # the controller's view
    silence: str | None = None  # why there is no such view
    is_unplaced: bool = False
    values: Mapping[str, str] | None = None  # its record. Without one, the rest is not looked at
    autodetect: str = ""
    has_nvml: bool = False
    gpu_files: Sequence[str] = ()
    gone_files: Sequence[str] = ()
    gpu_types: Mapping[str, int] = {}
    cores: Sequence[str] = ()
    constrains_devices: bool = False
    missing_scripts: Sequence[tuple[str, str]] = ()  # each one's key and path


def _look_at_node(seen: Seen) -> SlurmNode | None:
    if not daemons.program("slurmd"):
        return None
    from . import copies, identity, scripts
    from .conf import gres_edit_rules
    from .conf.document_text import Document

    name, main = identity.node()
    node = SlurmNode(name, main.path, daemons.version())
    if name not in main.nodes and "-Z" not in daemons.flags(daemons.NODE):
        return node._replace(has_failed=daemons.has_config_server() and daemons.NODE.state().activity == "failed")
    node = _with_controllers_view(node, main)
    if name not in main.nodes and not node.state:  # a dynamic node, of which only the controller knows
        return node._replace(has_failed=False)
    gres, cgroup = (
        Document(copies.path_of(file, main.path), copies.read, main.get("ClusterName"))
        for file in ("gres.conf", "cgroup.conf")
    )
    lines = gres_edit_rules.Lines(gres)
    devices = list(filter(None, lines.gpu_files(name)))
    asks_to_constrain = cgroup.get("ConstrainDevices").lower() in ("yes", "true", "1", "up")
    return node._replace(
        values=main.nodes[name].values if name in main.nodes else {"gres": node.state["Gres"]},
        autodetect=lines.autodetect(name),
        has_nvml=daemons.has_nvml(main.get("PluginDir")),
        gpu_files=devices,
        gone_files=[path for device in devices for path in device.split(",") if path and not os.path.exists(path)],
        gpu_types=lines.gpu_types(name),
        cores=[record["cores"] for record in lines.records(name) if "cores" in record],
        constrains_devices=asks_to_constrain and "cgroup" in main.get("TaskPlugin").lower(),
        missing_scripts=scripts.missing(main, os.path.dirname(main.path)),
    )


def _with_controllers_view(node: SlurmNode, main: Any) -> SlurmNode:
    from . import client, copies
    from .cluster import topology_rules

    if not daemons.is_running(daemons.NODE):
        return node._replace(silence="slurmd does not run", has_failed=daemons.NODE.state().activity == "failed")
    try:
        state = client.node(main.path, node.name, _CONTROLLER_SECONDS)
        path = copies.path_of("topology.yaml", main.path)
        text = copies.read(path)
        if text is not None and versions.parse(node.version) >= default_rules.FIRST_WITH_TOPOLOGY_YAML:
            topologies = topology_rules.names_in(text, path)
        else:
            topologies = [topology_rules.DEFAULT] if topology_rules.is_in_use(main) else []
        units = [names for one in topologies for names in client.topology(main.path, one, _CONTROLLER_SECONDS).values()]
        is_placed = not units or any(node.name in hostlist.expand(names) for names in units)
    except GpufleetError as error:
        return node._replace(silence=str(error))
    return node._replace(state=state, is_unplaced=not is_placed)


def _judge_node(seen: Seen) -> Judgement:
    if not (node := seen.get(SlurmNode)):
        yield Absent()
        return
    found = []
    if node.values is not None:
        found = [*_judge_gpus(seen, node, node.values), *_judge_scripts(node)]
    elif not node.has_failed:  # a configless node has no files without its slurmd
        found = [Unchecked(f"{node.config} does not define {node.name}") if seen.cards else Absent()]
    yield from found
    if node.has_failed and not any(isinstance(one, Finding) and one.severity is ERROR for one in found):
        fix = "See `journalctl -u slurmd`, and run `systemctl start slurmd`."
        yield Finding("slurm.down", ERROR, "slurmd has failed", ["slurmd.service is failed"], fix)
    yield from _judge_drain(node.state)
    if node.is_unplaced:
        summary = "the node is on no switch and in no block, so Slurm may never give it a job"
        fix = "Set slurm_gpu_switch or slurm_gpu_like for this node, and run site.yml."
        yield Finding("slurm.no_switch", WARNING, summary, [f"`scontrol show topology` does not list {node.name}"], fix)


def _judge_drain(state: Mapping[str, str]) -> Judgement:
    reason = running_rules.reason_of(state)
    if reason.startswith(AWAITS_UPGRADE):
        if not running_rules.is_busy(state):  # until then all is as it should be, if for a week
            summary = "the node has come free, and waits for its upgrade"
            fix = "The next run of upgrade.yml upgrades it. To resume it unchanged, add gpu_upgrade_cancel: true."
            yield Finding("slurm.left_drained", WARNING, summary, [f"Reason={reason}"], fix)
    elif reason.startswith(_LEFT_BY_A_RUN):
        summary = "a run of gpufleet's has drained the node"
        fix = "If that run has ended, run its playbook again to finish the work."
        yield Finding("slurm.left_drained", WARNING, summary, [f"Reason={reason}"], fix)


def _judge_gpus(seen: Seen, node: SlurmNode, values: Mapping[str, str]) -> Judgement:
    gres = values.get("gres", "")
    if not gres_rules.gpu_count(gres):
        if finding := _rejection(node):
            yield finding
        summary = "Slurm does not know of this node's GPUs"
        evidence = [f"{node.config} gives {node.name} no gpu in Gres"]
        yield Finding("slurm.no_gres", WARNING, summary, evidence, _REWRITE) if seen.cards else Absent()
        return
    if finding := _shortage(seen, node, gres) or _split_socket(node, values) or _rejection(node):
        yield finding
    if not node.constrains_devices:
        summary = "jobs see every GPU, and under enroot may get numbers that match none"
        evidence = ["cgroup.conf lacks ConstrainDevices=yes, or TaskPlugin lacks task/cgroup"]
        fix = "Set both while no job runs. site.yml does that if slurm_gpu_allow_unsafe_changes is true."
        yield Finding("slurm.unconstrained", WARNING, summary, evidence, fix)
    if node.silence is not None:
        yield Unchecked(f"what Slurm's controller says of the node: {node.silence}")


def _judge_scripts(node: SlurmNode) -> Judgement:
    if not (missing := node.missing_scripts):
        return
    # A new node that is kept drained for them harms no job, and nor does a missing health program.
    fails_jobs = any(key != "HealthCheckProgram" for key, _unused in missing)
    severity = ERROR if fails_jobs and not running_rules.is_joining(node.state) else WARNING
    summary = f"the node lacks {missing[0][1]}, " + ("so its jobs fail" if fails_jobs else "its health program")
    if all(path in default_rules.OUR_SCRIPTS for _unused, path in missing):
        fix = "Run site.yml on this node, or set slurm_gpu_compute_modes to [] to take gpufleet's scripts out."
    else:
        fix = "Copy the site's scripts to this node, and make them executable. site.yml brings gpufleet's own."
    evidence = [f"{node.config} needs {path} for {key}" for key, path in missing]
    yield Finding("slurm.no_script", severity, summary, evidence, fix)


def _shortage(seen: Seen, node: SlurmNode, gres: str) -> Finding | None:
    """Say why slurmd finds fewer GPUs than `gres` has, or fewer of a type."""
    asked = f"slurm.conf has Gres={gres}"
    if node.gone_files and seen.cards:
        summary = "gres.conf names device files that do not exist, so slurmd does not start"
        return Finding("slurm.no_device", ERROR, summary, some(node.gone_files), _REWRITE)
    if node.autodetect == "nvml" and not node.has_nvml:
        evidence = [asked, "gres.conf has AutoDetect=nvml, and there is no gpu_nvml.so"]
        fix = "Install Slurm's NVML plugin, or set slurm_gpu_autodetect to off and run site.yml. Then resume the node."
        return Finding("slurm.no_nvml", ERROR, "this Slurm was built without NVML, and finds no GPU", evidence, fix)
    names = []
    if not seen.cards:
        source, count = "the PCI bus", 0
    elif not node.autodetect:
        source, count = "gres.conf", len(node.gpu_files)
    elif len(seen.nvml.gpus) == len(seen.cards):
        names = [name for gpu in seen.nvml.gpus for name in _detected_names(gpu, node.autodetect)]
        source, count = "AutoDetect", len(names)
    else:
        return None
    if count < gres_rules.gpu_count(gres):
        summary = f"slurmd finds {count} of the {gres_rules.gpu_count(gres)} GPUs that the node should have"
        return Finding("slurm.gpu_count", ERROR, summary, [asked, f"{source} gives {count}"], _REWRITE)
    kinds = gres_rules.gpu_types(gres)
    if names and (unknown := [kind for kind in kinds if not any(kind in name for name in names)]):
        summary = f"no GPU that slurmd detects is of type {unknown[0]}"
        return Finding("slurm.gpu_type", ERROR, summary, [asked, f"it detects {names[0]}"], _REWRITE)
    if not node.autodetect and (short := kinds - Counter(node.gpu_types)):
        listed = ", ".join(f"{number} of {kind or 'no type'}" for kind, number in node.gpu_types.items())
        summary = f"gres.conf has too few GPUs of the type {next(iter(short))}, which slurm.conf names"
        return Finding("slurm.gpu_type", ERROR, summary, [asked, f"gres.conf has {listed}"], _REWRITE)
    return None


def _detected_names(gpu: NvmlGpu, method: str) -> list[str]:
    instances = gpu["mig"]["instances"] if gpu["mig"] and method != "nvidia" else []
    return gres_rules.detected_names(gpu["model"] or "", [instance["profile"] for instance in instances])


def _split_socket(node: SlurmNode, values: Mapping[str, str]) -> Finding | None:
    shape = gres_rules.geometry(values)
    size = shape.cores_per_socket
    if versions.parse(node.version) < _FIRST_WITH_SOCKET_RULE or not size:
        return None
    for text in node.cores:
        cores = set(gres_rules.numbers(text))
        sockets = {core // size for core in cores}
        if len(cores) != len(sockets) * size or max(sockets) >= shape.sockets:
            evidence = [f"gres.conf has Cores={text}", f"the node has {shape.sockets} sockets of {size} cores"]
            return Finding("slurm.affinity", ERROR, "a GPU's cores are not whole sockets", evidence, _AFFINITY_FIX)
    return None


def _rejection(node: SlurmNode) -> Finding | None:
    """Say what the controller holds against the node."""
    state = node.state
    reason = state.get("Reason", "")
    is_invalid = "INVALID" in state.get("State", "")
    if not (reason.startswith("gres/") or is_invalid):
        return None
    evidence = [f"State={state['State']} Reason={reason}"]
    if not reason.startswith("gres/"):
        fix = "Make the node's line in slurm.conf agree with `slurmd -C`, restart slurmd, and resume the node."
        return Finding("slurm.invalid", ERROR, "Slurm's controller rejects the node as invalid", evidence, fix)
    if not is_invalid:
        fix = f"The cause is gone. Run `scontrol update NodeName={node.name} State=RESUME`."
        return Finding("slurm.drained", WARNING, "Slurm has drained the node for its GPUs", evidence, fix)
    if "socket boundaries" in reason:
        return Finding("slurm.affinity", ERROR, "a GPU's cores are not whole sockets", evidence, _AFFINITY_FIX)
    fix = "See `slurmd -G`. Restart slurmd if the files have changed, and resume the node."
    return Finding("slurm.gpu_count", ERROR, "Slurm's controller rejects the node's GPUs", evidence, fix)


CHECKS = (
    Check(
        "slurm",
        _judge_node,
        faults="gpu_count gpu_type no_device no_nvml affinity no_gres unconstrained drained invalid no_script "
        "no_switch down left_drained".split(),
        probes=[Probe(_look_at_node, SlurmNode, "Slurm, or one of its files", version_of="slurm")],
        causes=["devices"],
        if_hung=WARNING,
        needs_gpus=False,
        gates=False,  # since Slurm comes after the gate
        follows_mig_change=True,
    ),
)
