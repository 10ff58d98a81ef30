"""Looking at the container toolkit, its CDI specs and apt's sources."""

from __future__ import annotations

import glob
import os
import platform
from typing import Any

from .._base import commands, files
from .._base.data import lookup
from .._base.errors import GpufleetError
from .._packages import apt
from .._system import engine_programs
from .._system.denial import is_denial
from . import cdi, cdi_units, nvidia_runtime, toml_config
from .toolkit_rules import CONFIG_PATH


def toolkit() -> dict[str, Any]:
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
    return {
        "is_installed": bool(program),
        "is_operators": bool(engine_programs.operators_toolkit()),
        "version": engine_programs.version_of(program) if program else None,
        "config_fault": fault,
        "rejection": rejection,
        "heeds_variable": config.get("accept-nvidia-visible-devices-envvar-when-unprivileged") is not False,
        "heeds_mounts": config.get("accept-nvidia-visible-devices-as-volume-mounts") is True,
        "hook_takes_any_mode": lookup(config, ("nvidia-container-runtime-hook", "skip-mode-detection")) is True,
        "no_cgroups": lookup(config, ("nvidia-container-cli", "no-cgroups")) is True,
        "mode": str(lookup(config, ("nvidia-container-runtime", "mode"), "")),
        "root": root.rstrip("/"),
        "root_has_driver": bool(root) and any(map(glob.glob, libraries)),
        "ldconfig": ldconfig,
        "ldconfig_kinds": [_kind(on_host), _kind(sibling)] if ldconfig.startswith("@") else [],
    }


def _kind(path: str) -> str:
    if not os.path.isfile(path):
        return "missing"
    with open(path, "rb") as handle:
        return "a script" if handle.read(2) == b"#!" else "program"


def specs() -> dict[str, Any]:
    found, unreadable = [], {}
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
            lists = {"names": sorted(spec.names), "host_paths": sorted(spec.host_paths), "gone": cdi.gone_paths(spec)}
            found.append(
                {"directory": directory, "path": path, "version": spec.version, "majors": spec.majors, **lists}
            )
    generator = cdi_units.enabled_generator()
    output = cdi_units.output_of(generator) if generator else cdi_units.Output(cdi_units.SPEC_PATH, False)
    unit = generator.name if generator else ""
    return {
        "specs": found,
        "unreadable": unreadable,
        "unit": unit,
        "output": output.path,
        "is_partial": output.is_partial,
    }


def sources() -> dict[str, Any]:
    if not apt.source_files():
        return {"entries": None}
    architecture = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), "")
    entries = [
        (place.replace("$(ARCH)", architecture), source.signed_by, f"{path}, line {source.line}")
        for path, source in apt.sources()
        for place in source.locations
    ]
    return {"entries": entries}
