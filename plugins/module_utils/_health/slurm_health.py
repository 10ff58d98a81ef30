"""Draining this node for the doctor's first error, and resuming it when that is gone."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any

from .._base.errors import GpufleetError
from .._doctor.api import errors
from .._slurm.api import client, daemons, identity, trial
from . import slurm_health_rules as rules

_PAUSE = 2


def apply(report: Mapping[str, Any], for_any_error: bool, patience: float) -> str:
    """Says what was done. A drain is tried for `patience` seconds, as the controller may still be booting."""
    deadline = time.monotonic() + patience
    while True:
        try:
            return _apply(report, for_any_error)
        except GpufleetError:
            if not errors(report) or time.monotonic() > deadline:
                raise
            time.sleep(_PAUSE)


def _apply(report: Mapping[str, Any], for_any_error: bool) -> str:
    if not daemons.program("scontrol"):
        raise GpufleetError("scontrol is not installed, so this node cannot be drained or resumed.")
    name, main = identity.node()
    with trial.credentials(main):
        if not main.entries and "-N" not in daemons.flags(daemons.NODE):
            name = identity.name_by_controller(main.path) or name
        node = client.node(main.path, name)
        if not (arguments := rules.update(report, node, for_any_error)):
            return f"{name} stays {node['State']}. {node.get('Reason', '')}".strip()
        client.require(main.path, "scontrol", "update", f"NodeName={name}", *arguments)
    return f"{name}: {' '.join(arguments)}"
