"""The steps of remove.yml."""

from __future__ import annotations

from ..plugin_utils._locking_action import LockingAction
from ..plugin_utils._step_options import PLATFORM, Options, lists_of, optional


class ActionModule(LockingAction):
    steps = {
        "survey": "_remove.node.survey",
        "plan_slurm": "_slurm.cluster.removal.plan",
        "check_slurm": "_slurm.cluster.removal.check",
        "lock": "_remove.node.lock",
        "restore_slurm": "_slurm.cluster.removal.restore",
        "restart_slurm": "_slurm.cluster.removal.restart",
        "put_slurm_back": "_slurm.cluster.removal.put_back",
        "remove": "_remove.node.remove",
        "unlock": "_remove.node.unlock",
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
