"""Writes a cloud's documents on the controller."""

from __future__ import annotations

import json
import os
import re
import shlex
from contextlib import nullcontext

from ...module_utils._base import files, shapes
from ...module_utils._base.errors import GpufleetError, about
from ...module_utils._bootstrap.request import Request
from ...module_utils._bootstrap.settings import BatchSettings
from ...module_utils._doctor.api import catalogue
from ...module_utils._engines.settings import EngineSettings
from ...module_utils._system.settings import SharedSettings
from ...module_utils._toolkit.settings import ToolkitSettings
from .. import _declarations
from .._batch import azure, google
from .._lock import finding
from .._step_action import Result, StepAction
from .._summary.account import Kind

_PROVIDERS = {"google": google.bundle, "azure": azure.bundle}
_LEAST = {"nodes": 1, "warm_nodes": 0, "gpus": 0, "disk_gb": 0, "wait": 1}


def write(step: StepAction) -> Result:
    settings, node = _settings(step), _node_request(step)
    catalogue.check_ignored(node.ignore)
    try:
        result = _write_bundle(settings, node, is_preview=step.check_mode)
    except OSError as error:
        raise GpufleetError(str(error)) from error
    if result["changed"]:
        step.tell(Kind.CHANGE, f"write the documents in {settings.directory}")
    return result


def _settings(step: StepAction) -> BatchSettings:
    # As plain values, since Ansible has types of its own. A date becomes null, and is refused.
    plain = json.loads(json.dumps(vars(step.read(BatchSettings)), default=lambda _: None))
    settings: BatchSettings = shapes.load(BatchSettings, plain)
    if settings.provider.lower() not in _PROVIDERS:
        raise GpufleetError("Set cloud_batch_provider to google or azure.")
    for name, least in _LEAST.items():
        if getattr(settings, name) < least:
            raise GpufleetError(f"cloud_batch_{name} must be at least {least}.")
    return settings


def _node_request(step: StepAction) -> Request:
    """Read only the variables that a cloud's node heeds, since others may need a host's facts."""

    def read(kind: type[_declarations.SomeSettings], *names: str) -> _declarations.SomeSettings:
        return _declarations.read(kind, {kind.PREFIX + name for name in names} & step.variables.keys(), step.variable)

    toolkit = read(ToolkitSettings, "version", "no_cgroups", "add_repos", "repo_url", "key_url", "key_fingerprint")
    docker_mirror = ("docker_repo_url", "docker_key_url", "docker_key_fingerprint")
    engines = read(EngineSettings, "install_docker", "default", "cdi", "docker_cgroup_driver", *docker_mirror)
    shared = read(SharedSettings, "proxy", "no_proxy", "doctor_ignore")
    return Request(
        toolkit_version=toolkit.version or _locked_toolkit(step),
        no_cgroups=toolkit.no_cgroups,
        no_add_repos=not toolkit.add_repos,
        toolkit_repo_url=toolkit.repo_url,
        toolkit_key_url=toolkit.key_url,
        toolkit_key_fingerprint=toolkit.key_fingerprint,
        docker_repo_url=engines.docker_repo_url,
        docker_key_url=engines.docker_key_url,
        docker_key_fingerprint=engines.docker_key_fingerprint,
        install_docker=engines.install_docker,
        default=engines.default,
        cdi=engines.cdi,
        cgroup_driver=engines.docker_cgroup_driver,
        proxy=shared.proxy,
        no_proxy=shared.no_proxy,
        ignore=shared.doctor_ignore,
    )


def _locked_toolkit(step: StepAction) -> str:
    """Give the whole fleet's version, since a cloud's nodes are in no group."""
    lock = finding.in_force(step)
    return lock.pins["toolkit"].fleet if lock else ""


def _write_bundle(settings: BatchSettings, node: Request, *, is_preview: bool) -> Result:
    source = os.path.expanduser(settings.existing)
    if source and not os.path.exists(source):
        raise GpufleetError(f"{source}: no such file. Check cloud_batch_existing.")
    with about(source) if source else nullcontext():
        made = _PROVIDERS[settings.provider.lower()](settings, node, files.read_text(source) if source else None)
    directory = files.resolve(os.path.expanduser(settings.directory))
    paths = {name: f"{directory}/{name}" for name in made.files}
    changed = [name for name, text in made.files.items() if files.read(paths[name]) != text.encode()]
    if not is_preview:
        files.make_directory(directory)
        with files.locked(directory):
            for name in changed:
                _write_file(paths[name], made.files[name], source)

    def with_path(word: str) -> str:
        return re.sub(r"\{(.*)\}", lambda named: paths.get(named[1], named[0]), word)

    heading = f"{'Would write' if is_preview else 'Wrote'} {', '.join(paths)} in {directory}"
    commands = [shlex.join(map(with_path, argv)) for argv in made.commands]
    return {"changed": bool(changed), "lines": [heading, *made.notes, "Then run:", *commands]}


def _write_file(path: str, text: str, source: str) -> None:
    """Replace a file, with a backup if it is the user's own."""
    earlier = files.read(path)
    if earlier and (b"gpufleet" not in earlier or (source and os.path.samefile(source, path))):
        files.back_up(path, earlier)
    files.replace(path, text.encode(), mode=0o600)  # a job's variables may be secrets
