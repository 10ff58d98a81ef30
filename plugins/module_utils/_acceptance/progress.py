"""Follows the tests. A run asks this again and again, so it imports little."""

from __future__ import annotations

import time
from typing import Any

from .._base import commands, files, printable
from .._base.errors import GpufleetError
from . import result_rules, state


def wait(seconds: int) -> dict[str, Any]:
    """Wait one round, or until a test ends. Give a line of `progress`, or at the end the `acceptance`."""
    stamp = files.stamp(state.PATH)
    commands.wait_until(lambda: files.stamp(state.PATH) != stamp or not state.is_running(), seconds, 1)
    if require().has_ended_alone:
        commands.wait_until(lambda: not state.is_running(), seconds, 0.2)
    is_running, acceptance = state.is_running(), require()  # in this order, or one that ends now would seem stopped
    if not (is_running or acceptance.has_ended_alone) and is_shutting_down():
        return {"progress": "the node is shutting down"}
    if not is_running:
        return {"acceptance": entry(acceptance), "awaits_pairs": acceptance.awaits_pairs}
    number, spent = min(len(acceptance.outcomes) + 1, len(acceptance.names)), time.time() - acceptance.updated_at
    return {"progress": f"test {number} of {len(acceptance.names)}, {acceptance.names[number - 1]}, for {spent:.0f} s"}


def is_shutting_down() -> bool:
    return commands.run(["systemctl", "is-system-running"]).stdout.strip() == "stopping"


def require() -> state.Acceptance:
    if not (acceptance := state.load()):
        raise GpufleetError(f"{state.PATH} is gone, as when a node without a disk restarts. Run the playbook again.")
    return acceptance


def entry(acceptance: state.Acceptance) -> dict[str, Any]:
    return result_rules.entry(state.final_outcomes(acceptance), printable.moment(acceptance.updated_at))
