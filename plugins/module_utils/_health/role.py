"""The gpu_health role's work on a node or in an image."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from .._base.config_file import edit_text, remove_text
from .._base.run import Run
from .._slurm import daemons
from .._system import engine_programs, hardware, kernel, node_tool, platform, systemd, units
from . import units_text as rules


def ensure(run: Run, options: Mapping[str, Any]) -> dict[str, Any]:
    here = platform.enter(options["platform"])
    drains = options["slurm"]
    if drains is None:
        drains = options["in_slurm"] or (here.is_image and bool(daemons.program("slurmd")))
    text = rules.options_text(options, drains)
    if options["dcgm"]:
        from . import dcgm  # late, like the doctor below: a node compiles what it imports
    if here.lists_needs:
        return {"needs": dcgm.list_needs(here, options)} if options["dcgm"] else {}
    node_tool.install(run, options["tool"])
    edit_text(run, rules.OPTIONS_PATH, lambda _: text)
    # A driver in a container is started by the kubelet, which the gate would hold back.
    is_operators = engine_programs.operators_toolkit() and not kernel.library_versions()
    has_gate = options["gate"] and not (hardware.driver_is_in_container() or is_operators)
    _place(run, rules.GATE, rules.TEXTS[rules.GATE] if has_gate else None)
    _place(run, rules.SLURM_GATE, rules.TEXTS[rules.SLURM_GATE] if has_gate and drains else None)
    _schedule(run, options, drains, is_live=not here.is_image)
    if options["dcgm"]:
        dcgm.ensure(run, here, options)
    return {}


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


def _schedule(run: Run, options: Mapping[str, Any], drains: bool, is_live: bool) -> None:
    is_wanted = bool(options["interval"] and (drains or options["metrics_file"]))
    _place(run, rules.CHECK, rules.TEXTS[rules.CHECK] if is_wanted else None, is_enabled=False)
    if not (_place(run, rules.TIMER, rules.timer(options["interval"]) if is_wanted else None) and is_live):
        return
    timer = systemd.Unit(rules.TIMER)
    if not timer.state().active:
        if run.act(f"start {rules.TIMER}"):
            timer.require("start")
    elif f"/etc/systemd/system/{rules.TIMER}" in run.written:
        run.pending.append("the new gpu_health_interval, which applies from the next boot or daemon-reload.")
    is_new = rules.OPTIONS_PATH in run.written or f"start {rules.TIMER}" in run.actions
    if drains and is_new and not options["changes_coming"]:
        _warn_of_drain(run, options)


def _warn_of_drain(run: Run, options: Mapping[str, Any]) -> None:
    from .._doctor import diagnosis, report_text
    from . import slurm_health_rules

    found = diagnosis.diagnose(diagnosis.Request.of({**options, "timeout": options["probe_timeout"]}))
    for error in slurm_health_rules.draining_errors(found)[:1]:
        run.warnings.append(
            f"The health check will drain this node, unless this is mended: {report_text.headline(error)}."
        )
