"""Pulls the apptainer role's images."""

from __future__ import annotations

from ..plugin_utils._step_action import StepAction
from ..plugin_utils._step_options import PLATFORM, required, secret


class ActionModule(StepAction):
    step = "_apptainer.role.pull"
    options = {
        "images": {"type": "list", "elements": "dict", "required": True},
        **required(str, "scratch"),
        **secret(str, "ngc_api_key"),
        **secret(dict, "logins"),
        **PLATFORM,
    }
