"""The work of the dgx_image role."""

from __future__ import annotations

from ..module_utils._image import root_ssh_keys
from ..plugin_utils._step_action import StepAction
from ..plugin_utils._step_options import PLATFORM, Options, required


class ActionModule(StepAction):
    step = "_image.dgx_image.ensure"
    options = {
        "skip": {"type": "list", "elements": "str", "required": True},
        "extra_packages": {"type": "list", "elements": "str", "required": True},
        **required(str, "cuda", "cuda_version", "driver_version", "ssh_keys_from"),
        **required(dict, "driver_repository"),
        **required(bool, "add_repos", "has_munge_key"),
        **PLATFORM,
    }

    def perform(self, options: Options) -> Options:
        # Only the build host can read the reference image.
        reference = options["ssh_keys_from"]
        return super().perform({**options, "ssh_files": root_ssh_keys.pack(reference) if reference else None})
