"""A job for Google Cloud Batch."""

from __future__ import annotations

import copy
import json
import re
import shlex

from ...module_utils._base.data import Table
from ...module_utils._base.errors import ContentError, GpufleetError
from ...module_utils._bootstrap.request import Request
from ...module_utils._bootstrap.settings import BatchSettings
from ...module_utils._editors import json_text
from . import bootstrap, request
from .document import enter, get, put
from .request import Bundle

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


def bundle(settings: BatchSettings, node: Request, existing: str | None) -> Bundle:
    rule = "A job's id has at most 63 lower-case letters, digits and hyphens, from a letter to a letter or digit"
    request.check_name(settings, r"[a-z]([a-z0-9-]{0,61}[a-z0-9])?", rule)
    request.require(settings, "region")
    if existing is not None:
        request.refuse_with_existing(settings, "image", "command", "torchrun", "environment", "gpus_flag", "gpu_type")
    old = _new_job(settings) if existing is None else json_text.parse(existing)
    job = copy.deepcopy(old)
    made = Bundle()
    is_cos = _name_boot_image(job, settings.boot_image, made.notes)
    script = bootstrap.for_cos(settings.wait) if is_cos else bootstrap.for_any_system(settings.wait, node)
    _add_bootstrap(job, script)
    made.notes += _doubts(job, is_cos=is_cos)
    text = json.dumps(job, indent=2) + "\n" if existing is None else json_text.rewrite(existing, old, job)
    cloud_init = bootstrap.cloud_init(script, is_cos=is_cos)
    made.files = {"job.json": text, "bootstrap.sh": script, "cloud-init.yml": cloud_init}
    size = len(json.dumps(job, ensure_ascii=False).encode())
    request.check_size("The job", size, _JOB_BYTES, "bytes", "Move scripts and data into the image or a bucket")
    if len(cloud_init.encode()) > _METADATA_BYTES:
        made.files = {"job.json": text}
        made.notes.append(f"The bootstrap is over the {_METADATA_BYTES:,} bytes of metadata, so only the job has it.")
    submit = ["gcloud", "batch", "jobs", "submit", settings.name, "--location", settings.region]
    made.commands = [[*submit, "--config", "{job.json}"]]
    return made


def _is_cos(image: str) -> bool:
    return bool(re.search(r"(^|-)cos($|-)", image.rpartition("/")[2]))


def _new_job(settings: BatchSettings) -> Table:
    request.require(settings, "image", "machine")
    nodes, image = settings.nodes, settings.boot_image or _DEFAULT_IMAGE
    if settings.warm_nodes:
        raise GpufleetError(
            "Google starts new nodes for each job, so none can be kept warm. Leave cloud_batch_warm_nodes out, and for "
            "a quicker start name a built image in cloud_batch_boot_image."
        )
    policy: Table = {"machineType": settings.machine, **_accelerators(settings), "bootDisk": {"image": image}}
    if settings.disk_gb:
        if settings.disk_gb < 30:
            raise GpufleetError(f"cloud_batch_disk_gb is {settings.disk_gb}, and the least is 30. Raise it.")
        policy["bootDisk"]["sizeGb"] = settings.disk_gb
    policy["provisioningModel"] = "SPOT" if settings.spot else "STANDARD"
    installs = settings.install_driver
    if installs is None:  # Batch installs a driver only on its own images
        installs = bool(re.match("batch-|projects/batch-custom-image/", image))
    runnables: list[Table] = [{"displayName": "work", "container": _container(settings, is_cos=_is_cos(image))}]
    is_spread = nodes > 1 and settings.torchrun
    if is_spread:
        firewall = [{"displayName": "admit-peers", "script": {"text": _ADMIT_PEERS}}] if _is_cos(image) else []
        runnables = [{"barrier": {"name": "ready"}}, *firewall, *runnables, {"barrier": {"name": "done"}}]
    spec = {"runnables": runnables, "environment": {"variables": request.environment(settings)}}
    group = {"taskCount": nodes, "parallelism": nodes, "taskCountPerNode": 1, "requireHostsFile": is_spread}
    return {
        "taskGroups": [{**group, "taskSpec": spec}],
        "allocationPolicy": {"instances": [{"installGpuDrivers": installs, "policy": policy}]},
        "logsPolicy": {"destination": "CLOUD_LOGGING"},
    }


def _gpu_count(settings: BatchSettings) -> int:
    machine = settings.machine
    if stated := re.search(r"-(\d+)g\b", machine):
        return int(stated[1])
    if by_cpus := _GPUS_BY_CPUS.get(machine.partition("-")[0]):
        return next((count for cpus, count in by_cpus.items() if machine.endswith(f"-{cpus}")), 1)
    return settings.gpus or 1


def _accelerators(settings: BatchSettings) -> Table:
    machine, kind, count = settings.machine, settings.gpu_type, _gpu_count(settings)
    family = machine.partition("-")[0]
    if family not in (*_WITH_GPUS, "n1") and not kind:
        raise GpufleetError(
            f"{machine} is not known to have GPUs. Set cloud_batch_machine to a type of the family "
            f"{', '.join(_WITH_GPUS)} or n1."
        )
    if family == "n1" and kind.removesuffix("-vws") not in _N1_GPUS:
        raise GpufleetError(f"For {machine}, set cloud_batch_gpu_type to one of {', '.join(_N1_GPUS)}.")
    if settings.gpus not in (0, count):
        raise GpufleetError(
            f"{machine} has {count} GPUs, and cloud_batch_gpus is {settings.gpus}. Leave cloud_batch_gpus out."
        )
    if settings.driver_version and not kind:
        raise GpufleetError("Google takes a driver's version only with the GPU's type. Set cloud_batch_gpu_type.")
    pin = {"driverVersion": settings.driver_version} if settings.driver_version else {}
    return {"accelerators": [{"type": kind, "count": count, **pin}]} if kind else {}


def _container(settings: BatchSettings, *, is_cos: bool) -> Table:
    if is_cos:
        gpus = [f"--device=/dev/nvidia{name}" for name in (*range(_gpu_count(settings)), "ctl", "-uvm")]
    else:
        gpus = [] if settings.gpus_flag is False else ["--gpus=all"]
    container: Table = {"imageUri": settings.image}
    words = request.command(settings)
    if settings.torchrun and settings.nodes > 1:
        gpus.append("--network=host")
        container["commands"] = ["/bin/sh", "-c", _TORCHRUN, "torchrun", *words]
    elif settings.torchrun:
        container["commands"] = [*request.TORCHRUN, *words]
    elif words:
        container["commands"] = words
    container["options"] = shlex.join(request.run_options(settings, gpus))
    return {**container, "volumes": _COS_VOLUMES} if is_cos else container


def _runnables(job: Table) -> list[Table]:
    groups = get(job, "taskGroups", [])
    runnables: list[Table] = get(groups[0], "taskSpec.runnables", []) if len(groups) == 1 else []
    if not runnables:
        raise ContentError(
            "this is no job of Google's, which has exactly one task group, with runnables. Check cloud_batch_existing."
        )
    if get(groups[0], "runAsNonRoot", False):
        raise ContentError(
            "runAsNonRoot would keep the bootstrap from its work. Take that field out, or run the bootstrap as a "
            "startup script instead."
        )
    return runnables


def _name_boot_image(job: Table, given: str, notes: list[str]) -> bool:
    """Name the boot image, which a script would change for a job of containers alone, and say whether it is COS."""
    has_script = any(get(runnable, "script", {}) for runnable in _runnables(job))
    instance: Table = next(iter(get(job, "allocationPolicy.instances", [])), {})
    if get(instance, "instanceTemplate", "") and given:
        raise ContentError("its instance template decides the image. Leave cloud_batch_boot_image out.")
    if get(instance, "instanceTemplate", ""):
        return False  # the general script serves whatever image that has
    image = get(instance, "policy.bootDisk.image", "")
    if not image and (given or not has_script):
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


def _doubts(job: Table, *, is_cos: bool) -> list[str]:
    doubts = []
    if not any(get(one, "installGpuDrivers", False) for one in get(job, "allocationPolicy.instances", [])):
        doubts.append("installGpuDrivers is not true, so the image has to bring the driver.")
    for container in filter(None, (get(one, "container", {}) for one in _runnables(job))):
        if not re.search("--device|--privileged" if is_cos else "--gpus|--device", get(container, "options", "")):
            need = f"the volumes {' and '.join(_COS_VOLUMES)}, and its --device options" if is_cos else "--gpus=all"
            doubts.append(f"If {get(container, 'imageUri', '')} sees no GPU, give its container {need}.")
    return doubts
