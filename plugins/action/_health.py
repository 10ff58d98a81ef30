"""The work of the gpu_health role."""

from __future__ import annotations

from ..plugin_utils import _tool_archive
from ..plugin_utils._step_action import StepAction
from ..plugin_utils._step_options import PLATFORM, Options, automatic, required


class ActionModule(StepAction):
    step = "_health.role.ensure"
    heeds_lock = True
    options = {
        **required(float, "probe_timeout"),
        **required(bool, "gate", "dcgm", "in_slurm", "changes_coming"),
        **required(int, "gate_timeout", "interval", "gpus"),
        **required(str, "metrics_file", "driver_version"),
        **automatic("slurm"),
        "ignore": {"type": "list", "elements": "str", "required": True},
        **PLATFORM,
    }

    def perform(self, options: Options) -> Options:
        return super().perform({**options, "tool": _tool_archive.encoded()})
