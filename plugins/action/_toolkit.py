"""The work of the nvidia_container_toolkit role."""

from __future__ import annotations

from ..plugin_utils._step_action import StepAction
from ..plugin_utils._step_options import PLATFORM, REPOSITORY, automatic, required


class ActionModule(StepAction):
    step = "_toolkit.role.ensure"
    heeds_lock = True
    options = {
        **required(str, "version"),
        **required(dict, "settings"),
        **required(bool, "cdi"),
        **automatic("no_cgroups"),
        **PLATFORM,
        **REPOSITORY,
    }
