"""The action of a playbook that locks nodes, and finishes what a run that was cut short has left."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from . import _run_identity
from ._step_action import StepAction
from ._step_options import Options


class LockingAction(StepAction):
    heeds_lock = True
    steps_before_lock: tuple[str, ...] = ()  # and the one that takes it
    leaves_alone: tuple[str, ...] = ()  # playbooks whose unfinished work it would hide

    def may_displace(self, holder: Mapping[str, Any], options: Options) -> bool:
        """A run whose lock was broken does not take it back."""
        is_early = options["step"] in self.steps_before_lock or self._task.check_mode
        may_finish = _run_identity.is_over(holder) and not holder["held_by"].startswith(self.leaves_alone)
        return is_early and (options["platform"]["break_lock"] or may_finish)
