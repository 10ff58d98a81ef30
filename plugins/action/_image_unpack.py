"""Unpacks an image's tarball."""

from __future__ import annotations

from ..plugin_utils._step_action import StepAction
from ..plugin_utils._step_options import optional, required


class ActionModule(StepAction):
    step = "_image.image_root.unpack"
    keeps_record = False
    options = {
        **required(str, "root"),
        **optional(str, "sha256"),
        "tarball": {"type": "path", "required": True},
    }
