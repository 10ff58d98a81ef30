"""The steps of upgrade.yml."""

from __future__ import annotations

from ..plugin_utils._step_action import StepAction
from ..plugin_utils._step_options import PLATFORM, lists_of, optional


class ActionModule(StepAction):
    steps = {
        "preview": "upgrade.plan.preview",
        "fetch": "upgrade.plan.fetch",
        "begin": "upgrade.move.begin",
        "install": "upgrade.move.install",
        "bring_up": "upgrade.move.bring_up",
        "end": "upgrade.move.end",
    }
    options = {
        **optional(str, "driver", "toolkit", "side"),
        **optional(bool, "reboot", "hold"),
        **optional(int, "timeout", "gpus"),
        **lists_of(str, "ignore"),
        **PLATFORM,
    }
