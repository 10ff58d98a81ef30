"""Whether Slurm's idea of this node and its GPUs holds."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any

from .._base import versions
from .._system.finding_rules import ERROR, WARNING, Absent, Finding, Judgement, Seen, Unchecked, answered, cards, some
from . import running_rules
from .conf import gres_rules
from .default_rules import OUR_SCRIPTS

_FIRST_WITH_SOCKET_RULE = (24, 11)
_LEFT_BY_A_RUN = ("gpufleet upgrade: ", "gpufleet remove: ", "gpufleet mig: ")
_REWRITE = "Run site.yml, or the role slurm_gpu, which writes what it finds. Then resume the node."
_AFFINITY_FIX = (
    "Give whole sockets in Cores, or leave it out. With AutoDetect, set SlurmdParameters=numa_node_as_socket or "
    "l3cache_as_socket. Then resume the node."
)


def node(seen: Seen) -> Judgement:
    slurm = seen["slurm"]
    if not slurm:
        yield Absent()
    elif slurm["values"] is None and slurm.get("has_failed"):  # a configless node has no files without it
        yield _down()
    elif slurm["values"] is None:
        yield Unchecked(f"{slurm['config']} does not define {slurm['name']}") if cards(seen) else Absent()
    else:
        found = [*_gpus(seen), *_scripts(slurm)]
        yield from found
        if slurm.get("has_failed") and not any(isinstance(one, Finding) and one.severity == ERROR for one in found):
            yield _down()
        if (reason := running_rules.reason_of(slurm["state"] or {})).startswith(_LEFT_BY_A_RUN):
            fix = "Unless that run goes on, run its playbook again, which finishes the work and resumes the node."
            summary = "a run of gpufleet's has drained the node"
            yield Finding("slurm.left_drained", WARNING, summary, [f"Reason={reason}"], fix)
        if slurm.get("is_unplaced"):
            evidence = [f"`scontrol show topology` does not list {slurm['name']}"]
            fix = "Set slurm_gpu_switch or slurm_gpu_like for it, and run site.yml."
            summary = "the node is on no switch and in no block, so Slurm may never give it a job"
            yield Finding("slurm.no_switch", WARNING, summary, evidence, fix)


def _down() -> Finding:
    fix = "See `journalctl -u slurmd`, and run `systemctl start slurmd`."
    return Finding("slurm.down", ERROR, "slurmd has failed", ["slurmd.service is failed"], fix)


def _gpus(seen: Seen) -> Judgement:
    slurm = seen["slurm"]
    state, configured = slurm["state"] or {}, gres_rules.gpu_count(slurm["values"].get("gres", ""))
    if not configured:
        if finding := _controllers_view(state):
            yield finding
        evidence = [f"{slurm['config']} gives {slurm['name']} no gpu in Gres"]
        summary = "Slurm does not know of this node's GPUs"
        yield Finding("slurm.no_gres", WARNING, summary, evidence, _REWRITE) if cards(seen) else Absent()
        return
    if finding := _count(seen, configured) or _affinity(slurm) or _controllers_view(state):
        yield finding
    if not slurm["constrains_devices"]:
        yield Finding(
            "slurm.unconstrained",
            WARNING,
            "jobs see every GPU, and under enroot may get numbers that match none",
            ["cgroup.conf lacks ConstrainDevices=yes, or TaskPlugin lacks task/cgroup"],
            "Set both while no job runs. site.yml does, with slurm_gpu_allow_unsafe_changes.",
        )
    if slurm["state"] is None:
        yield Unchecked(f"the controller's view of the node: {slurm['silence']}")


def _scripts(slurm: Mapping[str, Any]) -> Judgement:
    """A new node that is kept drained for them harms no job, and nor does a missing health program."""
    if not (missing := slurm["missing_scripts"]):
        return
    fails_jobs = any(key != "HealthCheckProgram" for key, _ in missing)
    is_error = fails_jobs and not running_rules.is_joining(slurm["state"] or {})
    summary = f"the node lacks {missing[0][1]}, " + ("so its jobs fail" if fails_jobs else "its health program")
    if all(path in OUR_SCRIPTS for _, path in missing):
        fix = "Run site.yml on this node, or set slurm_gpu_compute_modes to [] to take gpufleet's scripts out."
    else:
        fix = "Copy the site's scripts to this node, and make them executable. site.yml brings gpufleet's own."
    evidence = [f"{slurm['config']} needs {path} for {key}" for key, path in missing]
    yield Finding("slurm.no_script", ERROR if is_error else WARNING, summary, evidence, fix)


def _count(seen: Seen, configured: int) -> Finding | None:
    slurm, gpus = seen["slurm"], answered(seen)
    asked = f"slurm.conf has Gres={slurm['values']['gres']}"
    if slurm["gone"] and cards(seen):
        summary = "gres.conf names device files that do not exist, so slurmd does not start"
        return Finding("slurm.no_device", ERROR, summary, some(slurm["gone"]), _REWRITE)
    if slurm["autodetect"] == "nvml" and not slurm["has_nvml"]:
        evidence = [asked, "gres.conf has AutoDetect=nvml, and there is no gpu_nvml.so"]
        fix = "Install Slurm's NVML plugin, or set slurm_gpu_autodetect to off. Then resume the node."
        return Finding("slurm.no_nvml", ERROR, "this Slurm was built without NVML, and finds no GPU", evidence, fix)
    if not slurm["autodetect"] or not cards(seen):
        found, names = slurm["files"] * bool(cards(seen)), []
    elif len(gpus) == len(cards(seen)):
        names = [name for gpu in gpus for name in _detected_names(gpu, slurm["autodetect"])]
        found = len(names)
    else:
        return None
    if found < configured:
        summary = f"slurmd finds {found} of the {configured} GPUs that the node should have"
        source = "the PCI bus" if not cards(seen) else "AutoDetect" if slurm["autodetect"] else "gres.conf"
        return Finding("slurm.gpu_count", ERROR, summary, [asked, f"{source} gives {found}"], _REWRITE)
    kinds = gres_rules.gpu_types(slurm["values"]["gres"])
    if names and (unknown := [kind for kind in kinds if not any(kind in name for name in names)]):
        summary = f"no GPU that slurmd detects is of type {unknown[0]}"
        return Finding("slurm.gpu_type", ERROR, summary, [asked, f"it detects {names[0]}"], _REWRITE)
    if not slurm["autodetect"] and (short := kinds - Counter(slurm["types"])):
        listed = ", ".join(f"{count} of {kind or 'no type'}" for kind, count in slurm["types"].items())
        summary = f"gres.conf has too few GPUs of the type {next(iter(short))}, which slurm.conf names"
        return Finding("slurm.gpu_type", ERROR, summary, [asked, f"gres.conf has {listed}"], _REWRITE)
    return None


def _detected_names(gpu: Mapping[str, Any], method: str) -> list[str]:
    instances = gpu["mig"]["instances"] if gpu["mig"] and method != "nvidia" else []
    return gres_rules.detected_names(gpu["model"] or "", [instance["profile"] for instance in instances])


def _affinity(slurm: Mapping[str, Any]) -> Finding | None:
    shape = gres_rules.geometry(slurm["values"])
    if versions.parse(slurm["version"]) < _FIRST_WITH_SOCKET_RULE or not (size := shape.cores_per_socket):
        return None
    for text in slurm["cores"]:
        cores = set(gres_rules.numbers(text))
        if len(cores) != len({core // size for core in cores}) * size or max(cores) >= shape.sockets * size:
            evidence = [f"gres.conf has Cores={text}", f"the node has {shape.sockets} sockets of {size} cores"]
            return Finding("slurm.affinity", ERROR, "a GPU's cores are not whole sockets", evidence, _AFFINITY_FIX)
    return None


def _controllers_view(state: Mapping[str, str]) -> Finding | None:
    reason, is_invalid = state.get("Reason", ""), "INVALID" in state.get("State", "")
    if not (reason.startswith("gres/") or is_invalid):
        return None
    evidence = [f"State={state['State']} Reason={reason}"]
    if not reason.startswith("gres/"):
        fix = "Make its record in slurm.conf agree with `slurmd -C`, restart slurmd, and resume the node."
        return Finding("slurm.invalid", ERROR, "the controller rejects the node as invalid", evidence, fix)
    if not is_invalid:
        fix = "The cause is gone. Run `scontrol update NodeName=NAME State=RESUME`."
        return Finding("slurm.drained", WARNING, "Slurm has drained the node for its GPUs", evidence, fix)
    if "socket boundaries" in reason:
        return Finding("slurm.affinity", ERROR, "a GPU's cores are not whole sockets", evidence, _AFFINITY_FIX)
    fix = "See `slurmd -G`. Restart slurmd if the files have changed, and resume the node."
    return Finding("slurm.gpu_count", ERROR, "the controller rejects the node's GPUs", evidence, fix)
