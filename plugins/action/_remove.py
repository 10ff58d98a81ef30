"""The steps of remove.yml."""

from __future__ import annotations

from ..plugin_utils._step_action import StepAction
from ..plugin_utils._step_options import PLATFORM, lists_of, optional


class ActionModule(StepAction):
    steps = {
        "survey": "undo.node.survey",
        "plan_slurm": "undo.slurm.plan",
        "restore_slurm": "undo.slurm.restore",
        "restart_slurm": "undo.slurm.restart",
        "remove": "undo.node.remove",
    }
    if_unreachable = {"plan_slurm": "Slurm's files and hooks, since its controller {host} cannot be reached."}
    keeps_record = False
    options = {
        **optional(bool, "driver", "slurm_is_pending"),
        **optional(dict, "texts", "earlier"),
        **lists_of(str, "outside"),
        **PLATFORM,
    }
