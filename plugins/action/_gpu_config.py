"""The steps of the gpu_config role, with its queries answered and its file read."""

from __future__ import annotations

from ..module_utils._module import GPU_SETTINGS
from ..plugin_utils import _gpu_choice, _tool_archive
from ..plugin_utils._step_action import StepAction
from ..plugin_utils._step_options import PLATFORM, Options, lists_of, optional


class ActionModule(StepAction):
    steps = {"ensure": "_gpu_config.role.ensure", "follow": "_gpu_config.role.follow"}
    heeds_lock = True
    options = {
        "settings": {"type": "list", "elements": "dict", "options": GPU_SETTINGS},
        **lists_of(dict, "layout"),
        **optional(bool, "has_controller", "changes_coming"),
        **PLATFORM,
    }

    def prepared(self, arguments: Options) -> Options:
        if arguments["step"] != "ensure":
            return arguments
        settings = _gpu_choice.with_uuids(arguments["settings"], self.gather_facts)
        return {**_gpu_choice.with_layout(arguments), "settings": settings}

    def perform(self, options: Options) -> Options:
        return super().perform({**options, "tool": _tool_archive.encoded()} if options["step"] == "ensure" else options)
