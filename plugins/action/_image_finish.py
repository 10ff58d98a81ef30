"""Gives an image its first-boot units and its manifest."""

from __future__ import annotations

from ..plugin_utils._step_action import StepAction
from ..plugin_utils._step_options import PLATFORM, required


class ActionModule(StepAction):
    step = "image.finish"
    options = {
        **required(bool, "cdi", "has_driver", "has_changed"),
        **PLATFORM,
    }
