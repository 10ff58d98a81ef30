"""Keeps a CDI spec that the installed engines can read, and that follows the driver."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from .._base import files
from .._base.config_file import edit_text
from .._base.errors import GpufleetError, about
from .._base.run import Run
from .._base.versions import Version
from .._editors import key_value
from .._system import facts, systemd, units
from .._system.fact_types import Facts, GpuFacts
from . import cdi_rules, cdi_text, cdi_units

ENV_PATH = "/etc/nvidia-container-toolkit/nvidia-cdi-refresh.env"
KIND = "nvidia.com/gpu"
_FLAGS = "NVIDIA_CTK_CDI_GENERATE_FEATURE_FLAGS"
_SPEC_DIRECTORIES = ("/etc/cdi", "/var/run/cdi")
_FIRST_WITH_CDI = (1, 12)


def ensure(run: Run, toolkit: Version, found: Facts, *, refresh: bool = True, start: bool = True) -> None:
    """Have a unit generate the spec: that happens at each boot too, and outside a login that may see no GPUs."""
    if toolkit < _FIRST_WITH_CDI:
        return
    old_spec = bool(cdi_rules.engines_needing_old_spec(found["engines"]))
    if old_spec and toolkit >= cdi_rules.FIRST_WITH_SPEC_070:
        edit_text(run, ENV_PATH, lambda text: _with_old_spec_flag(text, wanted=True))
    if not refresh:
        return

    unit = cdi_units.generator_of(toolkit)
    state = unit.state()
    if state.enablement.startswith("masked"):
        run.warnings.append(
            f"{unit.name} is masked, so the CDI spec is left to the site. Keep the spec current yourself, or unmask "
            "that unit."
        )
        return
    is_ready = found["state"] in ("ready", "degraded")
    has_devices = is_ready and bool(cdi_rules.spec_devices(found["gpus"]))  # MIG may be on, with no instances
    cdi_units.install(run, unit, state, start=start and has_devices)  # without any, the units fail
    # The unit generates the spec when the package is installed, and at boot.
    if not is_ready or (run.check_mode and not state.exists):
        return
    output = cdi_units.output_of(unit)
    if has_devices:
        _keep_current(run, unit, output, found["gpus"], old_spec=old_spec)
    _warn_of_others(run, output.path)


def _keep_current(
    run: Run, unit: systemd.Unit, output: cdi_units.Output, gpus: list[GpuFacts], *, old_spec: bool
) -> None:
    def fault() -> str | None:
        try:
            spec = read(output.path)
        except GpufleetError:
            return "it cannot be read"
        if spec.version and cdi_rules.UVM not in spec.host_paths and os.path.exists(cdi_rules.UVM):
            return f"it lacks {cdi_rules.UVM}"
        return cdi_rules.spec_fault(spec, [] if output.is_partial else gpus, gone_paths(spec), old_spec=old_spec)

    if unit == cdi_units.VENDOR and cdi_units.awaits_reload(run) and not units.reload_manager(run, unit.name):
        return
    if (reason := fault()) and run.act(f"generate {output.path}, as {reason}"):
        cdi_units.generate(unit)
        if reason := fault():
            raise GpufleetError(
                f"{unit.name} left no usable CDI spec at {output.path}: {reason}. See journalctl -u {unit.name}."
            )


def refresh(run: Run) -> None:
    """Generate the spec again, after the driver, the toolkit or the GPUs have changed."""
    cdi_units.update_own(run)
    unit = cdi_units.enabled_generator()
    has_devices = run.check_mode or cdi_rules.spec_devices(facts.gpu_state()["gpus"])
    if unit and has_devices and run.act("generate the CDI spec"):
        cdi_units.generate(unit)


def drop_old_spec_flag(run: Run, remaining_engines: Mapping[str, Any], *, regenerate: bool) -> None:
    if cdi_rules.engines_needing_old_spec(remaining_engines) or not os.path.exists(ENV_PATH):
        return
    dropped = edit_text(run, ENV_PATH, lambda text: _with_old_spec_flag(text, wanted=False))
    if dropped and regenerate and run.act("generate the CDI spec in its newest version"):
        cdi_units.generate(cdi_units.VENDOR)


def _with_old_spec_flag(text: str, *, wanted: bool) -> str:
    # The file outranks a drop-in, whose flags therefore have to be carried over.
    listed = key_value.parse(text).get(_FLAGS, systemd.environment(cdi_units.VENDOR).get(_FLAGS, ""))
    flags = [flag for flag in listed.split(",") if flag]
    if (cdi_rules.OLD_SPEC_FLAG in flags) == wanted:
        return text
    others = [flag for flag in flags if flag != cdi_rules.OLD_SPEC_FLAG]
    return key_value.with_value(text, _FLAGS, ",".join([*others, cdi_rules.OLD_SPEC_FLAG] if wanted else others))


def read(path: str) -> cdi_text.Spec:
    with about(path):
        return cdi_text.parse(files.read_text(path, strict=True))


def gone_paths(spec: cdi_text.Spec) -> list[str]:
    return sorted(path for path in spec.host_paths if path.startswith("/") and not os.path.exists(path))


def spec_files() -> list[tuple[str, str]]:
    """List the specs, each with its directory, in the order that engines read them."""
    names = ((directory, name) for directory in _SPEC_DIRECTORIES for name in files.names_in(directory))
    return [(directory, f"{directory}/{name}") for directory, name in names if name.endswith((".yaml", ".json"))]


def _warn_of_others(run: Run, ours: str) -> None:
    paths = [path for _unused, path in spec_files()]
    if not (others := [path for path in paths if os.path.realpath(path) != os.path.realpath(ours)]):
        return
    specs = {}
    for path in paths:
        with suppress(GpufleetError):  # the doctor names it
            if (spec := read(path)).kind == KIND:
                specs[path] = spec
    if clashing := cdi_rules.clashing_specs({path: spec.names for path, spec in specs.items()}):
        run.warnings.append(
            f"{' and '.join(clashing)} define the same GPUs, so container engines cannot use those GPUs through CDI. "
            f"Remove {' and '.join(path for path in clashing if path in others)}."
        )
    for path in others:
        if path in specs and path not in clashing and (gone := gone_paths(specs[path])):
            run.warnings.append(f"{path} is stale: it names {gone[0]}, which is gone. Remove {path}.")
