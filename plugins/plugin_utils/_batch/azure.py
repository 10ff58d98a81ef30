"""A pool and a task for Azure Batch."""

from __future__ import annotations

import copy
import hashlib
import json
import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping

from ...module_utils._base.data import Table
from ...module_utils._base.errors import ContentError, GpufleetError
from ...module_utils._bootstrap.request import Request
from ...module_utils._bootstrap.settings import BatchSettings
from ...module_utils._editors import json_text
from . import azure_pairs, bootstrap, request
from .azure_pairs import EXTENSION
from .document import enter, get, key, put
from .request import Bundle

_START_TASK_CHARACTERS, _LEAST_WAIT = 32_768, 900
_DEFAULT_IMAGE = "microsoft-dsvm:ubuntu-hpc:2204"
_AGENTS = {"2204": "batch.node.ubuntu 22.04", "2404": "batch.node.ubuntu 24.04"}
_OUR_FILE = r"gpufleet-[0-9a-f]{12}\.sh"
_OUR_COMMAND = re.compile(rf"^/bin/sh -c 'echo \"[0-9a-f]{{64}}  {_OUR_FILE}\"[^']*' gpufleet ?")
_FORMULA = """\
tasks = max(0, $PendingTasks.GetSample(1));
$Target{kind}Nodes = max({warm}, min(tasks, {most}));
$NodeDeallocationOption = taskcompletion;"""


def bundle(settings: BatchSettings, node: Request, existing: str | None) -> Bundle:
    request.check_name(settings, r"[\w-]{1,64}", "An id has at most 64 letters, digits, hyphens and underscores")
    if settings.wait < _LEAST_WAIT:
        raise GpufleetError(
            f"cloud_batch_wait must be at least {_LEAST_WAIT} on Azure, whose driver can take that many seconds to "
            "install."
        )
    if existing is not None:
        request.refuse_with_existing(settings, "boot_image", "azure_node_agent")
    has_extension = _has_extension(settings) if existing is None else EXTENSION in existing
    script = bootstrap.for_any_system(settings.wait, node._replace(await_extension=has_extension))
    digest = hashlib.sha256(script.encode()).hexdigest()
    blob = f"gpufleet-{digest[:12]}.sh"
    name, source = settings.name, settings.azure_storage
    made = Bundle({blob: script})
    if "://" in source:
        made.notes.append(f"First put {blob} at {source.partition('?')[0]}.")
    else:
        made.commands.append(["az", "storage", "container", "create", "--name", source, "--auth-mode", "login"])
        upload = ["az", "storage", "blob", "upload", "--overwrite", "--container-name", source, "--name", blob]
        made.commands.append([*upload, "--file", f"{{{blob}}}", "--auth-mode", "login"])
        made.notes.append("Set AZURE_STORAGE_ACCOUNT to the storage account that is linked to the Batch account.")
    if existing is None:
        request.require(settings, "image", "machine")
        documents = {"pool.json": _new_pool(settings, is_arm=False), "pool.arm.json": _new_pool(settings, is_arm=True)}
    else:
        old = json_text.parse(existing)
        documents = {"pool.json" if key(old, "vmSize") in old else "pool.arm.json": copy.deepcopy(old)}
    for file, document in documents.items():
        for pool in _pools(document):
            made.notes += [note for note in azure_pairs.check(pool) if note not in made.notes]
            _add_bootstrap(pool, _resource(source, blob), blob, digest, is_arm=pool is not document)
        made.files[file] = _dumped(document) if existing is None else json_text.rewrite(existing, old, document)
    made.commands.append(_creation(documents, name))
    if settings.image:
        made.files["task.json"] = _dumped(_task(settings))
        made.commands.append(["az", "batch", "job", "create", "--id", name, "--pool-id", _pool_id(documents, name)])
        made.commands.append(["az", "batch", "task", "create", "--job-id", name, "--json-file", "{task.json}"])
    return made


def _has_extension(settings: BatchSettings) -> bool:
    asked = settings.install_driver
    return not settings.boot_image.startswith("/") if asked is None else asked


def _pool_id(documents: Mapping[str, Table], name: str) -> str:
    document = next(iter(documents.values()))
    field = "id" if "pool.json" in documents else "name"
    return str(posixpath.basename(get(document, field, "POOL" if "resources" in document else name)))


def _dumped(document: Table) -> str:
    return json.dumps(document, indent=2) + "\n"


def _creation(documents: Mapping[str, Table], name: str) -> list[str]:
    if "pool.json" in documents:
        return ["az", "batch", "pool", "create", "--json-file", "{pool.json}"]
    if "resources" in documents["pool.arm.json"]:
        deploy = ["az", "deployment", "group", "create", "--resource-group", "GROUP"]
        return [*deploy, "--template-file", "{pool.arm.json}"]
    url = f"BATCH_ACCOUNT_ID/pools/{_pool_id(documents, name)}?api-version=2025-06-01"
    return ["az", "rest", "--method", "put", "--url", url, "--body", "@{pool.arm.json}"]


def _new_pool(settings: BatchSettings, *, is_arm: bool) -> Table:
    if settings.warm_nodes > settings.nodes:
        raise GpufleetError("cloud_batch_warm_nodes is above cloud_batch_nodes, the pool's largest size. Lower it.")
    image = settings.boot_image or _DEFAULT_IMAGE
    is_own, parts = image.startswith("/"), image.split(":")
    if not is_own and len(parts) not in (3, 4):
        raise GpufleetError(f"cloud_batch_boot_image is {image}. Give PUBLISHER:OFFER:SKU, or a gallery image's id.")
    agent = settings.azure_node_agent or (None if is_own else _AGENTS.get(parts[2][:4]))
    if not agent:
        raise GpufleetError(
            f"No node agent is known for {image}. Set cloud_batch_azure_node_agent to its SKU, such as "
            f"{_AGENTS['2204']}."
        )
    named = dict(zip(("publisher", "offer", "sku", "version"), (*parts, "latest")))
    machine: Table = {
        "imageReference": {"id" if is_arm else "virtualMachineImageId": image} if is_own else named,
        "nodeAgentSkuId" if is_arm else "nodeAgentSKUId": agent,
        "containerConfiguration": {"type": "DockerCompatible" if is_arm else "dockerCompatible"},
    }
    if settings.disk_gb:
        machine["osDisk"] = {"diskSizeGB": settings.disk_gb}
    if _has_extension(settings):
        pin = {"settings": {"driverVersion": settings.driver_version}} if settings.driver_version else {}
        versions = {"typeHandlerVersion": "1.11", "autoUpgradeMinorVersion": True}
        machine["extensions"] = [
            {"name": EXTENSION, "publisher": "Microsoft.HpcCompute", "type": EXTENSION, **versions, **pin}
        ]
    kind = "LowPriority" if settings.spot else "Dedicated"
    formula = _FORMULA.format(kind=kind, warm=settings.warm_nodes, most=settings.nodes)
    pool: Table = {"vmSize": settings.machine, "taskSlotsPerNode": 1}
    if not is_arm:
        scale = {"enableAutoScale": True, "autoScaleFormula": formula, "autoScaleEvaluationInterval": "PT5M"}
        return {"id": settings.name, **pool, "virtualMachineConfiguration": machine, **scale}
    pool["deploymentConfiguration"] = {"virtualMachineConfiguration": machine}
    pool["scaleSettings"] = {"autoScale": {"formula": formula, "evaluationInterval": "PT5M"}}
    return {"name": settings.name, "properties": pool}


def _pools(document: Table) -> list[Table]:
    """Find each pool's settings in a document: a pool of the data plane, an ARM resource, or a template."""
    if not (pools := [one for one in (document, *_properties(document)) if key(one, "vmSize") in one]):
        raise ContentError("this is no pool of Azure's, since it lacks a vmSize. Check cloud_batch_existing.")
    return [pool for pool in pools if azure_pairs.has_gpus(get(pool, "vmSize", ""))] or pools


def _properties(resource: Table) -> Iterator[Table]:
    """Find the pools among a template's resources, which it lists or names, and may nest."""
    if get(resource, "type", "pools").lower().endswith("pools"):
        yield get(resource, "properties", {})
    inner = resource.get("resources")
    for one in inner.values() if isinstance(inner, dict) else get(resource, "resources", []):
        if isinstance(one, dict):
            yield from _properties(one)


def _resource(source: str, blob: str) -> Table:
    if "://" in source:
        return {"httpUrl": source + blob if source.endswith("/") else source, "filePath": blob}
    if not re.fullmatch(r"(?!.*--)[a-z0-9][a-z0-9-]{1,61}[a-z0-9]", source):
        raise GpufleetError(
            f"cloud_batch_azure_storage is {source!r}. Give an address, or a container's name: 3 to 63 lower-case "
            "letters, digits and single hyphens."
        )
    return {"autoStorageContainerName": source, "blobPrefix": blob}


def _add_bootstrap(pool: Table, resource: Table, blob: str, digest: str, *, is_arm: bool) -> None:
    """Put our start task ahead of the pool's own, which Batch still splits into words."""
    task = enter(pool, "startTask", {})
    theirs = _OUR_COMMAND.sub("", get(task, "commandLine", "")).strip()
    if theirs:
        _check_sites_task(pool, task, theirs)
    else:
        scope, level = ("Pool", "Admin") if is_arm else ("pool", "admin")
        put(task, "userIdentity", {"autoUser": {"scope": scope, "elevationLevel": level}})
        task.setdefault(key(task, "maxTaskRetryCount"), 2)
    ours = f"""/bin/sh -c 'echo "{digest}  {blob}" | sha256sum -c && sh {blob} && exec "$@"' gpufleet"""
    put(task, "commandLine", f"{ours} {theirs}".strip())
    put(task, "waitForSuccess", True)
    files = get(task, "resourceFiles", [])
    others = [one for one in files if not re.fullmatch(_OUR_FILE, get(one, "blobPrefix", get(one, "filePath", "")))]
    put(task, "resourceFiles", [*others, resource])
    size = len(json.dumps(task, ensure_ascii=False))
    request.check_size("The start task", size, _START_TASK_CHARACTERS, "characters", "Move its own part into a file")


def _check_sites_task(pool: Table, task: Table, command: str) -> None:
    if get(task, "containerSettings", {}):
        raise ContentError(
            "its start task runs in a container, and the bootstrap needs the host. Take containerSettings out of the "
            "start task."
        )
    if command.startswith("["):
        raise ContentError(
            "its start task's commandLine is an expression, which cannot be added to. Replace the expression with the "
            "command itself."
        )
    name = get(task, "userIdentity.userName", "")
    accounts = (account for account in get(pool, "userAccounts", []) if get(account, "name", "") == name)
    user = next(accounts, get(task, "userIdentity.autoUser", {}))
    if get(user, "elevationLevel", "").lower() != "admin":
        raise ContentError(
            "its start task is no administrator, and would become one along with the bootstrap. If you accept that, "
            "set its user's elevationLevel to admin."
        )


def _task(settings: BatchSettings) -> Table:
    # Microsoft's documentation says that Batch gives the GPUs by itself, and not to pass --gpus.
    flags = ["--rm", *request.run_options(settings, ["--gpus=all"] if settings.gpus_flag else [])]
    words = request.command(settings)
    if settings.torchrun:
        words = [*request.TORCHRUN, *words]
    container = {"imageName": settings.image, "containerRunOptions": shlex.join(flags)}
    return {
        "id": settings.name,
        "commandLine": shlex.join(words),
        "containerSettings": {**container, "workingDirectory": "containerImageDefault"},
        "environmentSettings": [{"name": name, "value": v} for name, v in request.environment(settings).items()],
    }
