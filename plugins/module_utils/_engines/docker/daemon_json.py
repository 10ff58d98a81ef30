"""Edits daemon.json, and has Docker check and take the result."""

from __future__ import annotations

import os
import tempfile
import time
from collections.abc import Callable

from ..._base import commands, data, files, versions
from ..._base.config_file import ConfigFile, editing
from ..._base.data import Table
from ..._base.errors import ContentError, GpufleetError
from ..._base.run import Activation, Run
from ..._editors import json_text
from ..._system import engine_programs, systemd
from ..._system.flag_text import flag_values
from ..activation import check_program, possible_activation
from ..request_rules import NAME, RuntimeRequest
from . import fault_rules, memlock, merge_rules, runtime_rules
from .installation import Docker
from .merge_rules import SettingsRequest
from .service import DockerService

_FIRST_WITH_VALIDATE = (23,)
# Takes the file's settings. Gives the new ones, and the top-level keys that the running daemon is held to.
Change = Callable[[Table], tuple[Table, list[str]]]


def edit_settings(run: Run, docker: Docker, request: SettingsRequest, activation: Activation | None = None) -> None:
    settings, absent, replace = request
    data.check_request(settings, absent)
    if unset := [key for key in replace if key not in settings]:
        raise GpufleetError(f"replace names {unset[0]}, which is not in settings. To remove a key, use absent.")
    asked = [*settings, *(str(key[0]) for key in absent)]

    def change(config: Table) -> tuple[Table, list[str]]:
        run.warnings += data.dotted_key_hints(config, asked)
        return merge_rules.apply(config, settings, absent, replace), asked

    edit(run, docker, change, activation)


def edit_runtime(
    run: Run, docker: Docker, request: RuntimeRequest, activation: Activation | None, settings: Table | None = None
) -> ConfigFile:
    """Add or remove the runtime. Further `settings` go into the same edit, and so share its one restart."""
    version = versions.parse(docker.version)
    if request.present and request.cdi and not runtime_rules.reads_cdi(version):
        run.warnings.append(
            f"Docker {docker.version} has no CDI, which came with 25. The nvidia runtime works without CDI."
        )
    program = fault_rules.flag_runtimes(docker.flags).get(NAME, docker.runtime_program)
    default_by_flag = bool(flag_values(docker.flags, "default-runtime"))

    def wanted(config: Table) -> tuple[Table, RuntimeRequest]:
        config = merge_rules.apply(config, settings or {})
        config = memlock.applied(config, docker.flags) if request.unlimited_memlock else config
        resolved = runtime_rules.resolved(request, config, default_by_flag=default_by_flag)
        return runtime_rules.apply(config, resolved, version, program), resolved

    pruner = None
    if request.role and run.prunes is not None:
        from .leftovers import Pruner  # late, since the clouds' bootstrap does without

        pruner = Pruner(run, docker, wanted)

    def change(present: Table) -> tuple[Table, list[str]]:
        config, resolved = wanted(present)
        config = pruner.prune(present, config) if pruner else config
        path = merge_rules.field(data.lookup(config, ("runtimes", NAME)), "path")
        if config.get("default-runtime") == NAME and path and (docker.program or activation):
            check_program(run, str(path), docker.path, live=bool(activation))
        if config.get("default-runtime") == NAME and request.default is None and request.warns_of_default:
            run.warnings.append(
                "nvidia is Docker's default runtime on a Slurm node, so containers can take GPUs behind the "
                "scheduler's back. Set gpu_runtime_default to false to change that."
            )
        return config, [
            *(settings or {}),
            *runtime_rules.asked_keys(resolved),
            *(memlock.asked_keys(run, docker, config) if request.unlimited_memlock else ()),
            *(pruner.file.unsettled if pruner else ()),
        ]

    activation = possible_activation(run, activation, docker.root, docker.path)
    hook_arrival = _hook_arrival(run) if request.present and docker.uses_host_toolkit else 0
    file = edit(run, docker, change, activation, hook_arrival)
    if pruner and (activation or not systemd.is_running()):
        pruner.file.settle()
    return file


def edit(
    run: Run, docker: Docker, change: Change, activation: Activation | None, hook_arrival: float = 0
) -> ConfigFile:
    activation = possible_activation(run, activation, docker.root, docker.path)
    if activation and not docker.is_the_units_file:
        raise GpufleetError(
            f"{docker.unit.name} does not read {docker.path}, so that file cannot be activated. Check the option "
            "path; for a rootless Docker, set user."
        )
    is_live = docker.root == "/" and docker.is_the_units_file and systemd.is_running()
    with editing(run, docker.path, lambda: bool(change({})[0]), docker.root) as file:
        service = DockerService(run, file, docker, activation or Activation()) if is_live else None
        text = service.starting_text if service and activation else file.text
        old = json_text.parse(text)
        new, asked = change(old)
        _check(file, docker, old, new)
        text = json_text.rewrite(text, old, new)
        if service and activation:
            service.prepare(old, new)
        if text != file.text and run.check_mode:
            _validate_copy(docker, file.encoding.encode(text))
        elif text != file.text and service:
            service.note_what_is_loaded()
        run.remember_settings(docker.path, old, new)
        file.save(text, lambda staged: _validate(docker, staged))
        if service and activation:
            service.activate(text, set(asked), hook_arrival)
        return file


def _check(file: ConfigFile, docker: Docker, old: Table, new: Table) -> None:
    if file.encoding.mark and () < versions.parse(docker.version) < _FIRST_WITH_VALIDATE:
        raise ContentError(
            f"Docker {docker.version} does not start on a byte order mark. Save the file as plain UTF-8.", 1
        )
    if fault := fault_rules.first_fault(new, docker.flags):
        in_file = data.same(data.lookup(old, fault.key), data.lookup(new, fault.key))
        line = json_text.line_of(file.text, fault.key) if in_file else None
        raise ContentError(f"{fault.message} Nothing was written.", line)
    gains_runtimes = "runtimes" in new and "runtimes" not in old
    if gains_runtimes and fault_rules.flag_runtimes(docker.flags).keys() - new["runtimes"].keys():
        file.run.warnings.append(
            f"Now that {docker.path} has runtimes, `systemctl reload docker` drops those that the unit adds with "
            "--add-runtime. Move them into the file."
        )
    if not _can_validate(docker):
        file.run.warnings += [
            f"{docker.path}: {key} is not a key that gpufleet knows. Check its spelling, since Docker does not start "
            "with an unknown key."
            for key in fault_rules.unknown_keys(new)
        ]


def _hook_arrival(run: Run) -> float:
    """Give the time at which the toolkit's hook was installed, or 0."""
    if not (hook := commands.which("nvidia-container-runtime-hook")):
        return time.time() if run.toolkit_coming else 0
    return engine_programs.toolkit_birth() or files.changed_at(hook)


def _can_validate(docker: Docker) -> bool:
    return bool(docker.program) and versions.parse(docker.version) >= _FIRST_WITH_VALIDATE


def _validate(docker: Docker, candidate: str) -> None:
    if _can_validate(docker):
        result = commands.run([str(docker.program), "--validate", "--config-file", candidate])
        if not result.ok:
            reason = result.tail().rpartition(f"{candidate}: ")[2]
            raise ContentError(f"dockerd rejects the result, so nothing was written. Correct what it names: {reason}")


def _validate_copy(docker: Docker, content: bytes) -> None:
    with tempfile.TemporaryDirectory(prefix="gpufleet-") as scratch:
        candidate = os.path.join(scratch, "daemon.json")
        files.replace(candidate, content)
        _validate(docker, candidate)
