"""A node's part in the rounds: it starts its bouts, gives their readings, and takes the controller's verdict."""

from __future__ import annotations

import time
from typing import Any

from ..._base import commands
from ..._base.errors import GpufleetError
from ..._base.run import Run
from ..._drain.api import drain
from ..._system.settings import AcceptSettings, SharedSettings
from ..._system.situation import Situation
from .. import launch, pair_plan_rules, progress, result_rules, state
from ..result_rules import Outcome
from . import bout_rules, round_state
from .bout_rules import Bout, Round

_SPARE_SECONDS = 60


def start(
    run: Run,
    shared: SharedSettings,
    situation: Situation,
    settings: AcceptSettings,
    orders: dict[str, Any],
    bouts: list[Bout],
) -> None:
    """`orders` has the rest of a `Round`. A call that is made again, after a lost connection, starts nothing."""
    if (standing := round_state.load()) and standing.id == orders["id"] and (state.is_running() or not standing.doing):
        return
    if not (plan := pair_plan_rules.make(settings)):
        raise GpufleetError("gpufleet_accept_pairs names no test. Set it to [rails], [nccl] or [rails, nccl].")
    round_state.end()
    if found := drain.in_the_way(shared, situation, every=False):
        raise GpufleetError(f"Work has come onto it: {', '.join(found[:5])}.")
    if state.UNIT.state().exists:  # under cgroup v1 it can stay loaded after its end, and so keep its name
        state.UNIT.require("stop")
    for bout in bouts:
        run.act(f"test {bout_rules.listed(bout.parts)} with {bout.partner}, in round {orders['number']}")
    round_state.save(round_state.Standing(orders["id"], f"waiting for {', '.join(bout.partner for bout in bouts)}"))
    whole = Round(**orders, plan=plan, rails=shared.rails, bouts=bouts)
    # The account that runs Open MPI has to pass through the folder.
    launch.start_unit(round_state.ORDERS, {"round": whole}, bouts[-1].ends_after + _SPARE_SECONDS, 0o711)


def wait(seconds: int, round_id: str) -> dict[str, Any]:
    """Wait for the round's end. Give a line of `progress`, or at the end the `readings`."""
    commands.wait_until(lambda: not state.is_running(), seconds, 1)
    is_running, standing = state.is_running(), round_state.load()
    if not standing or standing.id != round_id:
        raise GpufleetError("The node was restarted in the middle of the tests in pairs. Run accept.yml again.")
    if is_running:
        return {"progress": standing.doing or "ending"}
    if standing.doing and progress.is_shutting_down():
        return {"progress": "the node is shutting down"}
    stopped = standing.doing and f"Its tests were stopped at {standing.doing}. See `journalctl -u {state.UNIT.name}`."
    return {"readings": standing.readings, "stopped": stopped}


def conclude(outcomes: list[Outcome]) -> dict[str, Any]:
    """Complete the node's acceptance. No pass is taken from before a restart."""
    round_state.end()
    acceptance = progress.require()
    if acceptance.awaits_pairs:
        if [one.name for one in outcomes] != acceptance.names[len(acceptance.outcomes) :]:
            raise GpufleetError(f"{state.PATH} awaits other tests than this run has made. Run accept.yml again.")
        if acceptance.subject.boot == state.boot() or result_rules.first_setback(outcomes):
            acceptance.outcomes += outcomes
        acceptance.outcomes, acceptance.updated_at = state.final_outcomes(acceptance), int(time.time())
        state.save(acceptance)
    return {"acceptance": progress.entry(acceptance)}
