"""Gives an image its first-boot units and its manifest."""

from __future__ import annotations

from ..plugin_utils import _image_settings, _tool_archive
from ..plugin_utils._step_action import StepAction
from ..plugin_utils._step_options import PLATFORM, Options, required


class ActionModule(StepAction):
    step = "_image.finishing.finish"
    options = {
        **required(bool, "cdi", "has_driver", "has_changed", "has_tool", "keeps_munge_key"),
        **PLATFORM,
    }

    def perform(self, options: Options) -> Options:
        stated = _image_settings.stated(lambda name, default: self._templar.template(self.variables.get(name, default)))
        return super().perform({**options, "stated": stated, "tool": _tool_archive.encoded()})
