"""A job for Google Cloud Batch."""

from __future__ import annotations

import copy
import json
import re
import shlex
from collections.abc import Mapping
from typing import Any

from ...module_utils._base.data import Table
from ...module_utils._base.errors import ContentError, GpufleetError
from ...module_utils._editors import json_text
from . import bootstrap, request
from .document import enter, get, put
from .request import Bundle, Options

_JOB_BYTES, _METADATA_BYTES = 1_000_000, 256 << 10
_DEFAULT_IMAGE, _COS = "batch-debian", "batch-cos"
_COS_VOLUMES = [f"/var/lib/nvidia/{name}:/usr/local/nvidia/{name}" for name in ("lib64", "bin")]
_WITH_GPUS = ("a2", "a3", "a4", "a4x", "g2", "g4")
_GPUS_BY_CPUS = {"g2": {24: 2, 48: 4, 96: 8}, "g4": {96: 2, 192: 4, 384: 8}}
_N1_GPUS = tuple(f"nvidia-tesla-{model}" for model in ("t4", "v100", "p100", "p4"))
# Container-Optimized OS drops what comes in.
_ADMIT_PEERS = """\
for peer in $(cat "$BATCH_HOSTS_FILE"); do
  /sbin/iptables -w -C INPUT -s "$peer" -j ACCEPT 2>/dev/null || /sbin/iptables -w -A INPUT -s "$peer" -j ACCEPT || exit
done
"""
_TORCHRUN = (
    'exec torchrun --nnodes="$BATCH_NODE_COUNT" --node_rank="$BATCH_NODE_INDEX" --nproc_per_node=gpu '
    '--rdzv_backend=c10d --rdzv_id="$BATCH_JOB_UID" --rdzv_endpoint="$BATCH_MAIN_NODE_HOSTNAME:29400" "$@"'
)


def bundle(options: Options, node: Mapping[str, Any], existing: str | None) -> Bundle:
    rule = "A job's id has at most 63 lower-case letters, digits and hyphens, from a letter to a letter or digit"
    name, made = request.check_name(options, r"[a-z]([a-z0-9-]{0,61}[a-z0-9])?", rule), Bundle()
    request.require(options, "region")
    if existing is not None:
        request.refuse_with_existing(options, "image", "command", "torchrun", "environment", "gpus_flag", "gpu_type")
    old = _new_job(options) if existing is None else json_text.parse(existing)
    job = copy.deepcopy(old)
    is_cos = _name_boot_image(job, options["boot_image"], made.notes)
    script = bootstrap.for_cos(options["wait"]) if is_cos else bootstrap.for_any_system(options["wait"], node)
    _add_bootstrap(job, script)
    made.notes += _doubts(job, is_cos)
    text = json.dumps(job, indent=2) + "\n" if existing is None else json_text.rewrite(existing, old, job)
    made.files = {"job.json": text, "bootstrap.sh": script, "cloud-init.yml": bootstrap.cloud_init(script, is_cos)}
    size = len(json.dumps(job, ensure_ascii=False).encode())
    request.check_size("The job", size, _JOB_BYTES, "bytes", "Move scripts and data into the image or a bucket")
    if len(made.files["cloud-init.yml"].encode()) > _METADATA_BYTES:
        made.files = {"job.json": text}
        made.notes.append(f"The bootstrap is over the {_METADATA_BYTES:,} bytes of metadata, so only the job has it.")
    made.commands = [
        ["gcloud", "batch", "jobs", "submit", name, "--location", options["region"], "--config", "{job.json}"]
    ]
    return made


def _is_cos(image: str) -> bool:
    return bool(re.search(r"(^|-)cos($|-)", image.rpartition("/")[2]))


def _new_job(options: Options) -> Table:
    request.require(options, "image", "machine")
    nodes, image = options["nodes"], options["boot_image"] or _DEFAULT_IMAGE
    if options["warm_nodes"]:
        raise GpufleetError(
            "Google starts new nodes for each job, so none can be kept warm. Name a built image instead."
        )
    policy = {"machineType": options["machine"], **_accelerators(options), "bootDisk": {"image": image}}
    if options["disk_gb"]:
        if options["disk_gb"] < 30:
            raise GpufleetError(f"cloud_batch_disk_gb is {options['disk_gb']}, and the least is 30. Raise it.")
        policy["bootDisk"]["sizeGb"] = options["disk_gb"]
    policy["provisioningModel"] = "SPOT" if options["spot"] else "STANDARD"
    # Batch installs a driver only on its own images.
    installs = bool(re.match("batch-|projects/batch-custom-image/", image))
    installs = installs if options["install_driver"] is None else options["install_driver"]
    runnables = [{"displayName": "work", "container": _container(options, _is_cos(image))}]
    if is_spread := nodes > 1 and options["torchrun"]:
        firewall = [{"displayName": "admit-peers", "script": {"text": _ADMIT_PEERS}}] * _is_cos(image)
        runnables = [{"barrier": {"name": "ready"}}, *firewall, *runnables, {"barrier": {"name": "done"}}]
    spec = {"runnables": runnables, "environment": {"variables": request.environment(options)}}
    group = {"taskCount": nodes, "parallelism": nodes, "taskCountPerNode": 1, "requireHostsFile": is_spread}
    return {
        "taskGroups": [{**group, "taskSpec": spec}],
        "allocationPolicy": {"instances": [{"installGpuDrivers": installs, "policy": policy}]},
        "logsPolicy": {"destination": "CLOUD_LOGGING"},
    }


def _gpu_count(options: Options) -> int:
    machine = options["machine"]
    if stated := re.search(r"-(\d+)g\b", machine):
        return int(stated[1])
    if by_cpus := _GPUS_BY_CPUS.get(machine.partition("-")[0]):
        return next((count for cpus, count in by_cpus.items() if machine.endswith(f"-{cpus}")), 1)
    return int(options["gpus"] or 1)


def _accelerators(options: Options) -> Table:
    machine, kind, count = options["machine"], options["gpu_type"], _gpu_count(options)
    family = machine.partition("-")[0]
    if family not in (*_WITH_GPUS, "n1") and not kind:
        raise GpufleetError(f"{machine} is not known to have GPUs. Use {', '.join(_WITH_GPUS)} or n1.")
    if family == "n1" and kind.removesuffix("-vws") not in _N1_GPUS:
        raise GpufleetError(f"For {machine}, set cloud_batch_gpu_type to one of {', '.join(_N1_GPUS)}.")
    if options["gpus"] not in (0, count):
        raise GpufleetError(f"{machine} has {count} GPUs, and cloud_batch_gpus is {options['gpus']}. Leave that out.")
    if options["driver_version"] and not kind:
        raise GpufleetError("Google takes a driver's version only with the GPU's type. Set cloud_batch_gpu_type.")
    pin = {"driverVersion": options["driver_version"]} if options["driver_version"] else {}
    return {"accelerators": [{"type": kind, "count": count, **pin}]} if kind else {}


def _container(options: Options, is_cos: bool) -> Table:
    devices = [*map(str, range(_gpu_count(options))), "ctl", "-uvm"]
    gpus = (
        [f"--device=/dev/nvidia{name}" for name in devices]
        if is_cos
        else ["--gpus=all"] * (options["gpus_flag"] is not False)
    )
    container, words = {"imageUri": options["image"]}, request.command(options)
    if options["torchrun"] and options["nodes"] > 1:
        gpus.append("--network=host")
        container["commands"] = ["/bin/sh", "-c", _TORCHRUN, "torchrun", *words]
    elif options["torchrun"]:
        container["commands"] = [*request.TORCHRUN, *words]
    elif words:
        container["commands"] = words
    container["options"] = shlex.join(request.run_options(options, gpus))
    return {**container, "volumes": _COS_VOLUMES} if is_cos else container


def _runnables(job: Table) -> list[Table]:
    groups = get(job, "taskGroups", [])
    if len(groups) != 1 or not (runnables := get(groups[0], "taskSpec.runnables", [])):
        raise ContentError("this is no job of Google's, which has one of taskGroups, with runnables. Check the path.")
    if get(groups[0], "runAsNonRoot", False):
        raise ContentError("runAsNonRoot would keep the bootstrap from its work. Use it as a startup script instead.")
    return list(runnables)


def _name_boot_image(job: Table, given: str, notes: list[str]) -> bool:
    """A script would move a job of containers alone from its default image to another. Says whether it is COS."""
    has_script = any(get(runnable, "script", {}) for runnable in _runnables(job))
    instance: Table = [*get(job, "allocationPolicy.instances", []), {}][0]
    if get(instance, "instanceTemplate", "") and given:
        raise ContentError("its instance template decides the image. Leave cloud_batch_boot_image out.")
    if get(instance, "instanceTemplate", ""):
        return False  # the general script serves whatever image that has
    if not (image := get(instance, "policy.bootDisk.image", "")) and (given or not has_script):
        instances = enter(enter(job, "allocationPolicy", {}), "instances", [])
        instances[:1] = [instance]
        image = put(enter(enter(instance, "policy", {}), "bootDisk", {}), "image", given or _COS)
        notes.append(f"The boot image is now named, {image}, since a script changes the default.")
    elif given not in ("", image):
        raise ContentError(f"it boots {image}, and cloud_batch_boot_image is {given}. Leave one out.")
    return _is_cos(image)


def _add_bootstrap(job: Table, script: str) -> None:
    others = [one for one in _runnables(job) if not get(one, "script.text", "").startswith(bootstrap.HEADING)]
    ours = {"displayName": "gpufleet-bootstrap", "script": {"text": script}}
    put(get(get(job, "taskGroups", [])[0], "taskSpec", {}), "runnables", [ours, *others])


def _doubts(job: Table, is_cos: bool) -> list[str]:
    doubts = []
    if not any(get(one, "installGpuDrivers", False) for one in get(job, "allocationPolicy.instances", [])):
        doubts.append("installGpuDrivers is not true, so the image has to bring the driver.")
    for container in filter(None, (get(one, "container", {}) for one in _runnables(job))):
        if not re.search("--device|--privileged" if is_cos else "--gpus|--device", get(container, "options", "")):
            need = f"the volumes {' and '.join(_COS_VOLUMES)}, and its --device options" if is_cos else "--gpus=all"
            doubts.append(f"If {get(container, 'imageUri', '')} sees no GPU, give its container {need}.")
    return doubts
