"""The acceptance tests, on a node that an upgrade has moved and still holds drained."""

from __future__ import annotations

from .._acceptance.api import launch, progress, proof, result_rules
from .._acceptance.api import state as acceptance_state
from .._base.errors import GpufleetError
from .._base.run import Run
from .._drain.api import drain
from .._system.settings import AcceptSettings, SharedSettings
from .._system.situation import Situation
from . import state


def require_means(shared: SharedSettings, settings: AcceptSettings, ignore: list[str]) -> None:
    launch.require_means(proof.plan_of(settings, shared, ignore))


def start(
    run: Run, shared: SharedSettings, situation: Situation, settings: AcceptSettings, ignore: list[str]
) -> dict[str, bool]:
    """Start the tests, unless the upgrade has changed nothing. The doctor's errors from before it do not count."""
    upgrade = state.require()
    if not upgrade.has_moved:
        return {"is_tested": False}
    plan = proof.plan_of(settings, shared, [*ignore, *upgrade.known_errors])
    inherits = launch.inherited(plan, settings.accept_max_age)
    # What was cut short says nothing of the side that the node has now.
    if inherits != "running" and not (inherits and progress.require().has_ended):
        if left := drain.in_the_way(shared, situation, every=False):
            raise GpufleetError(
                f"The node has work again: {', '.join(left)}. Someone may have resumed it. Run upgrade.yml again."
            )
        run.act(f"run the acceptance tests: {plan.wording}")
        launch.start(plan, "upgrade.yml")
    return {"is_tested": True}


def collect(run: Run) -> None:
    """Fail unless the tests, which have ended, were all passed."""
    acceptance = progress.require()
    acceptance.outcomes, acceptance.is_collected = acceptance_state.final_outcomes(acceptance), True
    acceptance_state.save(acceptance)
    reason = result_rules.reason(acceptance.outcomes)
    if not acceptance.has_passed:
        raise GpufleetError(f"Acceptance: {reason.rstrip('.')}.")
    run.digest.notices.append(f"acceptance: {reason}")
