"""The steps of remove.yml."""

from __future__ import annotations

from ..plugin_utils._locking_action import LockingAction
from ..plugin_utils._step_options import PLATFORM, Options, lists_of, optional


class ActionModule(LockingAction):
    steps = {
        "survey": "undo.node.survey",
        "plan_slurm": "undo.slurm.plan",
        "check_slurm": "undo.slurm.check",
        "lock": "undo.node.lock",
        "restore_slurm": "undo.slurm.restore",
        "restart_slurm": "undo.slurm.restart",
        "put_slurm_back": "undo.slurm.put_back",
        "remove": "undo.node.remove",
        "unlock": "undo.node.unlock",
    }
    steps_before_lock = ("survey", "check_slurm", "lock")
    if_unreachable = {"plan_slurm": "Slurm's files and hooks, since its controller {host} cannot be reached."}
    keeps_record = False
    options = {
        **optional(bool, "driver", "slurm_is_pending", "is_drained"),
        **optional(dict, "texts", "earlier"),
        **lists_of(str, "outside"),
        **PLATFORM,
    }

    def perform(self, options: Options) -> Options:
        self.heeds_lock = options["step"] != "plan_slurm"  # it only looks, and the controller may be outside the play
        return super().perform(options)
