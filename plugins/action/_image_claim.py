"""Claims an image's root for this run, and lets it go."""

from __future__ import annotations

from ..plugin_utils import _run_identity
from ..plugin_utils._step_action import StepAction
from ..plugin_utils._step_options import Options, optional, required


class ActionModule(StepAction):
    steps = {"take": "_image.image_claim.take", "release": "_image.image_claim.release"}
    keeps_record = False
    options = {**required(str, "root"), **optional(bool, "break_lock")}

    def perform(self, options: Options) -> Options:
        options = {**options, "builder": _run_identity.owner(), "displaced": None}
        result = super().perform(options)
        if (holder := result.get("holder")) and (options["break_lock"] or _run_identity.is_over(holder)):
            return super().perform({**options, "displaced": holder["run"]})
        return result
