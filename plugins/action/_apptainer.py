"""The work of the apptainer role."""

from __future__ import annotations

from ..plugin_utils._step_action import StepAction
from ..plugin_utils._step_options import PLATFORM, required


class ActionModule(StepAction):
    step = "_apptainer.role.ensure"
    options = {
        "images": {"type": "list", "elements": "dict", "required": True},
        **required(str, "flavour", "version", "package_url", "package_sha256", "scratch"),
        **PLATFORM,
    }
