"""The gpu_health role's work on a node or in an image."""

from __future__ import annotations

import os
from collections.abc import Sequence

from .._base.config_file import edit_text, remove_text
from .._base.run import Run
from .._slurm.api import daemons
from .._system import engine_programs, hardware, kernel, node_tool, systemd, units
from .._system.platform import Platform
from .._system.settings import SharedSettings
from . import units_text as rules
from .settings import HealthSettings


def ensure(run: Run, here: Platform, settings: HealthSettings, ignore: Sequence[str], tool: str) -> None:
    drains = settings.slurm
    if drains is None:
        drains = here.situation.in_slurm or (here.is_image and bool(daemons.program("slurmd")))
    text = rules.options_text(settings, here.settings, ignore, drains)
    if settings.dcgm:
        from . import dcgm  # late, like the doctor below: a node compiles what it imports
    if here.lists_needs:
        if settings.dcgm:
            run.needs.append(dcgm.list_needs(here))
        return
    node_tool.install(run, tool)
    edit_text(run, rules.OPTIONS_PATH, lambda _: text)
    # A driver in a container is started by the kubelet, which the gate would hold back.
    is_operators = engine_programs.operators_toolkit() and not kernel.library_versions()
    has_gate = settings.gate and not (hardware.driver_is_in_container() or is_operators)
    _place(run, rules.GATE, rules.TEXTS[rules.GATE] if has_gate else None)
    _place(run, rules.SLURM_GATE, rules.TEXTS[rules.SLURM_GATE] if has_gate and drains else None)
    starts_checking = _schedule(run, settings, drains=drains, is_live=not here.is_image)
    if drains and starts_checking and not (run.check_mode and here.situation.progress.changes_gpu_software):
        _warn_of_drain(run, here.settings, ignore)
    if settings.dcgm:
        dcgm.ensure(run, here)


def _place(run: Run, name: str, text: str | None, is_enabled: bool = True) -> bool:
    """Says whether the unit is there to be started. One that the site has masked stays so."""
    path, unit = f"/etc/systemd/system/{name}", systemd.Unit(name)
    if not (text or os.path.exists(path)):
        return False
    if (state := unit.state()).enablement.startswith("masked"):
        run.warnings.append(f"{name} is masked, and was left so.")
        return False
    if not text:
        units.take_down(run, name)
        remove_text(run, path)
        return False
    edit_text(run, path, lambda _: text)
    if is_enabled:
        units.enable(run, unit, state)
    return True


def _schedule(run: Run, settings: HealthSettings, *, drains: bool, is_live: bool) -> bool:
    """Set the timer up. Say whether the check is new here, or has new options."""
    is_wanted = bool(settings.interval and (drains or settings.metrics_file))
    _place(run, rules.CHECK, rules.TEXTS[rules.CHECK] if is_wanted else None, is_enabled=False)
    if not (_place(run, rules.TIMER, rules.timer(settings.interval) if is_wanted else None) and is_live):
        return False
    timer = systemd.Unit(rules.TIMER)
    if not timer.state().active:
        if run.act(f"start {rules.TIMER}"):
            timer.require("start")
    elif f"/etc/systemd/system/{rules.TIMER}" in run.written:
        run.pending.append("the new gpu_health_interval, which applies from the next boot or daemon-reload.")
    return rules.OPTIONS_PATH in run.written or f"start {rules.TIMER}" in run.actions


def _warn_of_drain(run: Run, shared: SharedSettings, ignore: Sequence[str]) -> None:
    from .._doctor.api import diagnosis, report_text
    from . import slurm_health_rules

    found = diagnosis.diagnose(diagnosis.Request(shared.expected_gpus, ignore, timeout=shared.doctor_timeout))
    for error in slurm_health_rules.draining_errors(found)[:1]:
        run.warnings.append(
            f"The health check will drain this node, unless this is mended: {report_text.headline(error)}."
        )
