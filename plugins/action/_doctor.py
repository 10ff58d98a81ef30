"""The doctor, as the playbooks ask it."""

from __future__ import annotations

from ..plugin_utils._step_action import StepAction
from ..plugin_utils._step_options import lists_of, optional, required


class ActionModule(StepAction):
    step = "_doctor.verdict.give"
    keeps_record = False
    options = {
        **required(int, "gpus"),
        **required(bool, "cuda"),
        **required(float, "timeout"),
        **required(str, "fail_on"),
        **optional(str, "container"),
        **lists_of(str, "ignore"),
    }
