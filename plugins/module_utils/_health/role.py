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
from . import leftovers, units_text
from .settings import HealthSettings
from .units_text import CHECK, GATE, SLURM_GATE, TEXTS, TIMER


def ensure(run: Run, here: Platform, settings: HealthSettings, ignore: Sequence[str]) -> None:
    drains = settings.slurm
    if drains is None:
        drains = here.situation.in_slurm or (here.is_image and bool(daemons.program("slurmd")))
    # The doctor and DCGM's installer are imported late, since a node compiles what it imports.
    if ignore or here.settings.doctor_severity or here.settings.rails or here.settings.expected_rails:
        from .._doctor.api import catalogue, diagnosis

        catalogue.check_request(diagnosis.sites_request(here.settings, ignore))
    text = units_text.options_text(settings, here.settings, ignore, drains=drains)
    if settings.dcgm:
        from . import dcgm
    if here.lists_needs:
        if settings.dcgm:
            run.needs.append(dcgm.list_needs(here))
        return
    node_tool.install(run, here.situation.progress)
    metrics, earlier_metrics = settings.metrics_file if settings.interval else "", leftovers.present_metrics()
    if earlier_metrics != metrics:
        leftovers.note_metrics(run, earlier_metrics)
    edit_text(run, units_text.OPTIONS_PATH, lambda _: text)
    # A driver in a container is started by the kubelet, which the gate would hold back.
    is_operators = engine_programs.operators_toolkit() and not kernel.library_versions()
    has_gate = settings.gate and not (hardware.driver_is_in_container() or is_operators)
    _set_unit(run, GATE, TEXTS[GATE], is_wanted=has_gate)
    _set_unit(run, SLURM_GATE, TEXTS[SLURM_GATE], is_wanted=has_gate and drains)
    starts_checking = _schedule(run, settings, drains=drains, is_live=not here.is_image)
    if drains and starts_checking and not (run.check_mode and here.situation.progress.changes_gpu_software):
        _warn_of_drain(run, here.settings, ignore)
    leftovers.of_metrics(run, earlier_metrics, metrics)
    if settings.dcgm:
        dcgm.ensure(run, here)
    else:
        leftovers.of_dcgm(run)


def _set_unit(run: Run, name: str, text: str, *, is_wanted: bool, is_enabled: bool = True) -> bool:
    """Write or remove a unit, unless the site has masked it. Say whether it is there to be started."""
    path = f"/etc/systemd/system/{name}"
    if not (is_wanted or os.path.exists(path)):
        return False
    unit = systemd.Unit(name)
    state = unit.state()
    if state.enablement.startswith("masked"):
        run.warnings.append(
            f"{name} is masked, so gpufleet left it alone. To have gpufleet manage it, run `systemctl unmask {name}`."
        )
        return False
    if not is_wanted:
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
    _set_unit(run, CHECK, TEXTS[CHECK], is_wanted=is_wanted, is_enabled=False)
    has_timer = _set_unit(run, TIMER, units_text.timer(settings.interval), is_wanted=is_wanted)
    if not (has_timer and is_live):
        return False
    timer = systemd.Unit(TIMER)
    if not timer.state().active:
        if run.act(f"start {TIMER}"):
            timer.require("start")
    elif f"/etc/systemd/system/{TIMER}" in run.written:
        run.pending.append(
            "applying the new gpu_health_interval. It takes effect at the next boot or `systemctl daemon-reload`."
        )
    return units_text.OPTIONS_PATH in run.written or f"start {TIMER}" in run.actions


def _warn_of_drain(run: Run, shared: SharedSettings, ignore: Sequence[str]) -> None:
    from .._doctor.api import catalogue, diagnosis, headline

    found = diagnosis.diagnose(diagnosis.sites_request(shared, ignore))
    if errors := catalogue.draining_errors(found):
        run.warnings.append(f"The health check will drain this node, unless this is mended: {headline(errors[0])}.")
