"""A node in service that is lent as a partner. It has no tests of its own, and its last acceptance stands.

Only one in service is taken. So whichever run finds it lent knows how to give it back.
"""

from __future__ import annotations

import time
from typing import Any

from ..._base import node_lock
from ..._base.errors import GpufleetError
from ..._base.run import Run
from ..._drain.api import drain
from ..._system.settings import AcceptSettings, SharedSettings
from ..._system.situation import Situation
from .. import course, progress, proof, result_rules, state
from ..reason_rules import LENT, PURPOSE
from ..result_rules import Outcome
from . import round_state


def look(shared: SharedSettings, situation: Situation) -> dict[str, str]:
    """Say whether it `inherits` a dead run's loan, which has to be ended even if no node needs it."""
    outlook, last = drain.outlook(shared, situation, every=False), state.load()
    course.require_no_other_work(outlook)
    if outlook.is_out and (outlook.is_out_by_others or LENT not in outlook.reason):
        raise GpufleetError(
            f"The node is out of service ({outlook.reason}). Resume it, or name another in gpufleet_accept_partners."
        )
    if last and not last.has_passed:
        raise GpufleetError(
            "The node has not passed its own last acceptance. Test it first, or name another in "
            "gpufleet_accept_partners."
        )
    if outlook.work and not round_state.is_running():
        raise GpufleetError(course.busy_with(outlook.work))
    return {"skip": "", "inherits": "lent" if outlook.is_out or node_lock.load() else ""}


def start(run: Run, shared: SharedSettings, situation: Situation) -> dict[str, str]:
    """Look again, now that it is drained."""
    if round_state.is_running():
        if not run.act("stop the tests in pairs that an earlier run has left"):
            return {"busy": ""}
        round_state.end()
    if found := drain.in_the_way(shared, situation, every=False):
        return {"busy": course.busy_with(found)}
    if run.check_mode:
        run.act("give it back, unless the tests show it to be at fault")
    return {"busy": ""}


def give_back(run: Run, shared: SharedSettings) -> None:
    round_state.end()
    try:
        drain.resume(run, PURPOSE, shared)
    finally:
        node_lock.release()


def keep(
    run: Run, shared: SharedSettings, settings: AcceptSettings, ignore: list[str], outcomes: list[Outcome]
) -> dict[str, Any]:
    """Keep it drained for the tests that it has failed, as any other node."""
    round_state.end()
    subject, now = proof.subject(proof.plan_of(settings, shared, ignore)), int(time.time())
    failed = state.Acceptance(subject, [one.name for one in outcomes], "accept.yml", now, now, "", outcomes, True)
    try:
        state.save(failed)
        course.keep_out(run, shared, result_rules.reason(outcomes))
    finally:
        node_lock.release()
    return {"acceptance": progress.entry(failed)}
