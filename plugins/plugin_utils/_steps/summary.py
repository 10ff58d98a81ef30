"""The last step of each playbook, and the failures that a playbook words itself."""

from __future__ import annotations

from collections.abc import Sequence

from ...module_utils._editors import hostlist
from .._step_action import Result, StepAction, skipped
from .._summary import account


def close(step: StepAction, only: Sequence[str] | None = None) -> Result:
    """Show the summary, of all hosts or `only` these, and fail as gpufleet_fail_on asks."""
    from .._summary import publishing  # late, since `fail` runs for each host

    if not account.is_open():
        return skipped("no step has run")
    fail_on = account.opening().fail_on
    found = publishing.publish(step.variable("ansible_play_hosts"), only)
    if offenders := found["offenders"]:
        cause = "pending work" if fail_on == "pending" else "changes or pending work"
        hosts = hostlist.fold(offenders)
        return {
            "failed": True,
            "msg": f"The run fails because gpufleet_fail_on is {fail_on}, and these hosts have {cause}: {hosts}",
        }
    return {"changed": False, "fleet_summary": found["lines"], "counts": found["counts"]}


def fail(step: StepAction, msg: str) -> Result:
    """Fail the host, as ansible.builtin.fail does, and let the summary know why."""
    return {"changed": False, "failed": True, "msg": msg}
