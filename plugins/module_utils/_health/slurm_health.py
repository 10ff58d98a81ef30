"""Draining this node for the doctor's first error, and resuming it when that is gone."""

from __future__ import annotations

import time

from .._base.errors import GpufleetError
from .._doctor.api import Report, ReportedFinding, catalogue, errors
from .._slurm.api import client, daemons, identity, trial
from . import slurm_health_rules

_PAUSE = 2


def apply(report: Report, *, for_any_error: bool, patience: float) -> str:
    """Drain or resume, and say which. A drain is tried for `patience` seconds, as the controller may be booting."""
    draining_errors = errors(report) if for_any_error else catalogue.draining_errors(report)
    deadline = time.monotonic() + patience
    while True:
        try:
            return _update_node(report, draining_errors)
        except GpufleetError:
            if not errors(report) or time.monotonic() > deadline:
                raise
            time.sleep(_PAUSE)


def _update_node(report: Report, draining_errors: list[ReportedFinding]) -> str:
    if not daemons.program("scontrol"):
        raise GpufleetError("scontrol is not installed, so this node cannot be drained or resumed.")
    name, main = identity.node()
    with trial.credentials(main):
        if not main.entries and "-N" not in daemons.flags(daemons.NODE):
            name = identity.name_by_controller(main.path) or name
        node = client.node(main.path, name)
        if not (arguments := slurm_health_rules.update(report, draining_errors, node)):
            return f"{name} stays {node['State']}. {node.get('Reason', '')}".strip()
        client.require(main.path, "scontrol", "update", f"NodeName={name}", *arguments)
    return f"{name}: {' '.join(arguments)}"
