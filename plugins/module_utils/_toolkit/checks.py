"""The doctor's checks of the container toolkit and its CDI specs."""

from __future__ import annotations

import glob
import os
from typing import Any, NamedTuple

from .._base import commands, files, versions
from .._base.data import lookup
from .._base.errors import GpufleetError
from .._system import engine_programs
from .._system.check_rules import ERROR, WARNING, Absent, Check, Finding, Judgement, Probe, Unchecked, some
from .._system.denial import is_denial
from .._system.seen_rules import Bus, CriEngine, DockerEngine, Seen
from . import cdi, cdi_rules, cdi_text, cdi_units, mode_rules, nvidia_runtime, toml_config, toolkit_rules
from .toolkit_rules import CONFIG_PATH

_FIRST_THAT_FINDS_LDCONFIG = (1, 15)  # it then adds or drops .real by itself
_INSTALL = "Run site.yml, or the role nvidia_container_toolkit, and restart the engine."


class Toolkit(NamedTuple):
    is_installed: bool
    is_operators: bool
    version: str | None
    config_fault: str | None
    rejection: str | None  # of the file, by NVIDIA's runtime
    mode: str
    heeds_variable: bool
    heeds_mounts: bool
    hook_takes_any_mode: bool
    no_cgroups: bool
    root: str
    root_has_driver: bool
    ldconfig: str
    ldconfig_kinds: list[str]  # of the named path, and of its sibling with or without .real


def _look_at_toolkit(seen: Seen) -> Toolkit:
    program = commands.which("nvidia-ctk") or commands.which("nvidia-container-runtime-hook")
    config: dict[str, Any] = {}
    fault = rejection = None
    try:
        config = toml_config.load(CONFIG_PATH) if program else {}
        rejection = nvidia_runtime.complaint()
    except GpufleetError as error:
        if is_denial(error):
            raise
        fault = str(error)
    root, ldconfig = (str(lookup(config, ("nvidia-container-cli", key), "")) for key in ("root", "ldconfig"))
    on_host = files.under(root or "/", ldconfig[1:])
    sibling = on_host.removesuffix(".real") if on_host.endswith(".real") else f"{on_host}.real"
    libraries = (f"{root}/{folder}/libnvidia-ml.so*" for folder in ("usr/lib*", "usr/lib/*", "lib*"))
    return Toolkit(
        is_installed=bool(program),
        is_operators=bool(engine_programs.operators_toolkit()),
        version=engine_programs.version_of(program) if program else None,
        config_fault=fault,
        rejection=rejection,
        mode=str(lookup(config, ("nvidia-container-runtime", "mode"), "")),
        heeds_variable=config.get("accept-nvidia-visible-devices-envvar-when-unprivileged") is not False,
        heeds_mounts=config.get("accept-nvidia-visible-devices-as-volume-mounts") is True,
        hook_takes_any_mode=lookup(config, ("nvidia-container-runtime-hook", "skip-mode-detection")) is True,
        no_cgroups=lookup(config, ("nvidia-container-cli", "no-cgroups")) is True,
        root=root.rstrip("/"),
        root_has_driver=bool(root) and any(map(glob.glob, libraries)),
        ldconfig=ldconfig,
        ldconfig_kinds=[_kind_of_file(on_host), _kind_of_file(sibling)] if ldconfig.startswith("@") else [],
    )


def _kind_of_file(path: str) -> str:
    if not os.path.isfile(path):
        return "missing"
    with open(path, "rb") as handle:
        return "a script" if handle.read(2) == b"#!" else "program"


def _judge_toolkit(seen: Seen) -> Judgement:
    toolkit = seen[Toolkit]
    if not toolkit.is_installed:
        yield from _judge_absence(seen)
        return
    if toolkit.config_fault:
        summary = "the toolkit cannot read its settings, so no GPU container starts"
        yield Finding("toolkit.unreadable", ERROR, summary, [toolkit.config_fault], "Correct the file.")
    elif finding := _rejection(seen) or _against_docker(seen):
        yield finding
    elif complaint := _wrong_path(seen):
        fix = "Correct the path under [nvidia-container-cli], or in nvidia_container_toolkit_settings."
        yield Finding("toolkit.wrong_path", ERROR, f"{CONFIG_PATH} names a wrong path", [complaint], fix)
    if versions.parse(toolkit.version) < versions.parse(toolkit_rules.MINIMUM_SAFE):
        summary = f"toolkit {toolkit.version or 'of unknown age'} has known container escapes"
        fix = "Set nvidia_container_toolkit_version to latest, and run site.yml."
        evidence = f"they are fixed in {toolkit_rules.MINIMUM_SAFE}, by NVIDIA's bulletin {toolkit_rules.ITS_BULLETIN}"
        yield Finding("toolkit.old", WARNING, summary, [evidence], fix)


def _judge_absence(seen: Seen) -> Judgement:
    docker = seen.get(DockerEngine)
    if seen[Toolkit].is_operators:
        yield Unchecked("the toolkit, which the GPU Operator manages")
    elif users := [name for name in ("docker", "podman") if name in seen.programs]:
        severity = ERROR if docker and docker.service.runs else WARNING
        summary = f"the NVIDIA Container Toolkit is not installed, so {' and '.join(users)} can give no GPU"
        evidence = ["neither nvidia-ctk nor nvidia-container-runtime-hook is on the path"]
        yield Finding("toolkit.missing", severity, summary, evidence, _INSTALL)
    else:
        yield Absent()


def _runtime_mode(seen: Seen) -> str:
    return mode_rules.of_runtime(versions.parse(seen[Toolkit].version), seen[Toolkit].mode)


def dockers_mode(seen: Seen) -> str | None:
    """Give the mode that serves `--gpus`, or None where no Docker runs that uses the host's toolkit."""
    docker = seen.get(DockerEngine)
    if not docker or not docker.service.runs or docker.is_snap or not seen.get(Toolkit):
        return None
    version = versions.parse(seen.programs["docker"]["version"] if "docker" in seen.programs else None)
    return mode_rules.of_docker(
        _runtime_mode(seen), nvidia_is_default=docker.nvidia_is_default, docker=version, has_spec=has_spec(seen)
    )


def _rejection(seen: Seen) -> Finding | None:
    if not (rejection := seen[Toolkit].rejection):
        return None
    cri = seen.get(CriEngine)
    lacks_runc = toolkit_rules.lacks_runc(rejection)
    is_used = bool(dockers_mode(seen)) and seen[DockerEngine].nvidia_is_default
    # k3s and RKE2 give the runtime a runc of their own.
    if cri and cri.loaded and "nvidia" in cri.loaded.runtimes and not (lacks_runc and cri.name in ("k3s", "rke2")):
        is_used = True
    if lacks_runc and not is_used:
        return None
    severity = ERROR if is_used or dockers_mode(seen) == mode_rules.LEGACY else WARNING  # Podman reads only the spec
    summary = f"NVIDIA's runtime rejects {CONFIG_PATH}, and so starts no container, with or without GPUs"
    fix = "Correct the setting in that file, or in nvidia_container_toolkit_settings."
    return Finding("toolkit.rejected", severity, summary, [rejection], fix)


def _against_docker(seen: Seen) -> Finding | None:
    toolkit, mode = seen[Toolkit], dockers_mode(seen)
    hook_refuses = toolkit.mode not in ("", "auto", mode_rules.LEGACY) and not toolkit.hook_takes_any_mode
    if mode == mode_rules.LEGACY and hook_refuses:
        summary = "`docker run --gpus` fails, since NVIDIA's hook refuses the toolkit's mode"
        evidence = [f"{CONFIG_PATH} has mode = {toolkit.mode}", "nvidia is not Docker's default runtime"]
        fix = "Set the mode to auto, or set gpu_runtime_default to true and run site.yml."
        return Finding("toolkit.wrong_mode", ERROR, summary, evidence, fix)
    is_served_by_docker = mode == "cdi" and _runtime_mode(seen) != "cdi"
    if mode and not is_served_by_docker and not toolkit.heeds_variable:
        return Finding(
            "toolkit.ignores_request",
            WARNING if toolkit.heeds_mounts else ERROR,  # which keeps GPUs from pods that ask for none
            "the toolkit ignores `docker run --gpus`, unless the container is privileged",
            [f"{CONFIG_PATH} has accept-nvidia-visible-devices-envvar-when-unprivileged = false"],
            "Set that key to true. If containers are to use only `--device nvidia.com/gpu=all`, add this finding to "
            "gpufleet_doctor_ignore.",
        )
    return None


def _wrong_path(seen: Seen) -> str | None:
    toolkit = seen[Toolkit]
    if toolkit.root and not toolkit.root_has_driver:
        return f"root is {toolkit.root}, which holds no driver libraries. For a driver on the host, leave it out"
    uses_hook = mode_rules.LEGACY in (_runtime_mode(seen), dockers_mode(seen))
    tries_sibling = versions.parse(toolkit.version) >= _FIRST_THAT_FINDS_LDCONFIG
    kinds = toolkit.ldconfig_kinds if tries_sibling else toolkit.ldconfig_kinds[:1]
    if uses_hook and kinds and "program" not in kinds:
        return f"ldconfig is {toolkit.ldconfig}, which is {kinds[0]}. Name the host's real ldconfig after the @"
    return None


class SpecFile(NamedTuple):
    directory: str
    path: str
    content: cdi_text.Spec
    gone: list[str]  # the paths that it names, and that do not exist


class Cdi(NamedTuple):
    specs: list[SpecFile]
    unreadable: dict[str, str]  # what is wrong with each such file
    unit: str  # that generates the spec, if one is enabled
    output: str
    is_partial: bool


def _look_at_cdi(seen: Seen) -> Cdi:
    specs, unreadable = [], {}
    for directory, path in cdi.spec_files():
        try:
            spec = cdi.read(path)
        except GpufleetError as error:
            if is_denial(error):
                raise
            unreadable[path] = str(error)
            continue
        if not spec.version or not spec.kind:
            unreadable[path] = "it has no cdiVersion, or no kind"
        elif spec.kind == cdi.KIND:
            specs.append(SpecFile(directory, path, spec, cdi.gone_paths(spec)))
    if not (generator := cdi_units.enabled_generator()):
        return Cdi(specs, unreadable, "", cdi_units.SPEC_PATH, is_partial=False)
    output = cdi_units.output_of(generator)
    return Cdi(specs, unreadable, generator.name, output.path, is_partial=output.is_partial)


def has_spec(seen: Seen) -> bool:
    return bool(seen.get(Cdi) and seen[Cdi].specs)


def _judge_cdi(seen: Seen) -> Judgement:
    specs = seen[Cdi].specs
    for path, complaint in seen[Cdi].unreadable.items():
        yield Finding("cdi.unreadable", WARNING, f"{path} is no CDI spec", [complaint], "Correct it, or remove it.")
    if seen.nvml.gpus and not cdi_rules.spec_devices(seen.nvml.gpus):
        yield Unchecked("the CDI spec, since there is no MIG instance to list")
    elif not specs:
        yield _missing_spec(seen) or Absent()
    elif clashing := cdi_rules.clashing_specs({spec.path: spec.content.names for spec in specs}):
        yield Finding("cdi.conflict", ERROR, "two CDI specs define the same GPUs", clashing, "Remove all but one.")
    else:
        winners = [spec for spec in specs if spec.directory == specs[-1].directory]  # the later directory's
        for spec in specs:
            finding = _spec_fault(seen, spec, is_sole=winners == [spec])
            if finding and spec not in winners:
                yield finding._replace(severity=WARNING, fix=f"Remove it: {winners[0].path} is used in its place.")
            elif finding:
                yield finding if seen.programs else finding._replace(severity=WARNING)


def _missing_spec(seen: Seen) -> Finding | None:
    is_needed = seen[Cdi].unit or seen[Toolkit].mode == "cdi"
    if not (is_needed or (seen[Toolkit].is_installed and "podman" in seen.programs)):
        return None
    evidence = ["none of kind nvidia.com/gpu is in /etc/cdi or /var/run/cdi"]
    fix = _how_to_regenerate(seen[Cdi].output, seen[Cdi])
    return Finding("cdi.missing", ERROR if is_needed else WARNING, "there is no CDI spec for the GPUs", evidence, fix)


def _how_to_regenerate(path: str, found: Cdi) -> str:
    if found.unit and path.removeprefix("/var") == found.output.removeprefix("/var"):
        return f"Run `systemctl restart {found.unit}`. If that changes nothing, run site.yml."
    return f"Run `nvidia-ctk cdi generate --output={path}`."


def _spec_fault(seen: Seen, file: SpecFile, *, is_sole: bool) -> Finding | None:
    path, spec = file.path, file.content
    devices = seen[Bus].device_files
    fix = _how_to_regenerate(path, seen[Cdi])
    if file.gone:
        return Finding("cdi.stale_path", ERROR, f"{path} names files that are gone", some(file.gone), fix)
    wrong = [
        f"{device} has major {major} in the spec, and {devices[device]['major']} on the host"
        for device, major in spec.majors.items()
        if device in devices and devices[device]["major"] != major
    ]
    if wrong:
        return Finding("cdi.wrong_number", ERROR, f"{path} has device numbers of an earlier boot", some(wrong), fix)
    if not is_sole:
        return None
    if cdi_rules.UVM in devices and cdi_rules.UVM not in spec.host_paths:
        summary = f"{path} lacks {cdi_rules.UVM}, so CUDA fails in the containers that use it"
        return Finding("cdi.no_uvm", ERROR, summary, ["it was generated before that device file existed"], fix)
    old_readers = cdi_rules.engines_needing_old_spec(seen.programs)
    if old_readers and versions.parse(spec.version) >= (0, 7):
        summary = f"{', '.join(old_readers)} cannot read version {spec.version} of CDI"
        return Finding("cdi.too_new", ERROR if old_readers == ["podman"] else WARNING, summary, [path], _INSTALL)
    if not seen[Cdi].is_partial and (lack := cdi_rules.spec_fault(spec, seen.nvml.gpus, (), old_spec=False)):
        return Finding("cdi.incomplete", WARNING, f"{path} does not list every GPU", [lack], fix)
    return None


_CDI_FAULTS = "conflict missing stale_path wrong_number too_new no_uvm incomplete".split()
CHECKS = (
    Check(
        "toolkit",
        _judge_toolkit,
        faults="missing rejected wrong_path wrong_mode ignores_request old".split(),
        probes=[Probe(_look_at_toolkit, Toolkit, "the toolkit, or a path in its config.toml", version_of="toolkit")],
        drains=False,  # since a job of Slurm's meets no container's settings
    ),
    Check(
        "cdi",
        _judge_cdi,
        faults=_CDI_FAULTS,
        probes=[Probe(_look_at_cdi, Cdi, "a CDI spec, or a path that it names")],
        causes=["devices", "toolkit"],
        left_by_late_driver=[*_CDI_FAULTS, "hung"],
        drains=False,
    ),
)
