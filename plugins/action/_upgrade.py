"""The steps of upgrade.yml."""

from __future__ import annotations

from ..module_utils._base.errors import GpufleetError
from ..plugin_utils._locking_action import LockingAction
from ..plugin_utils._step_options import PLATFORM, Options, lists_of, optional


class ActionModule(LockingAction):
    steps = {
        "preview": "_upgrade.plan.preview",
        "fetch": "_upgrade.plan.fetch",
        "begin": "_upgrade.course.begin",
        "install": "_upgrade.move.install",
        "bring_up": "_upgrade.move.bring_up",
        "end": "_upgrade.course.end",
        "leave": "_upgrade.course.leave",
    }
    steps_before_lock = ("preview", "fetch", "begin")
    leaves_alone = ("remove.yml",)
    options = {
        **optional(str, "driver", "toolkit", "side"),
        **optional(bool, "reboot", "hold", "cancel"),
        **optional(int, "timeout", "gpus"),
        **lists_of(str, "ignore"),
        **PLATFORM,
    }

    def perform(self, options: Options) -> Options:
        if options["reboot"] and self.is_local:
            raise GpufleetError("Ansible cannot reboot the node it runs on. Unset gpu_upgrade_reboot, or use SSH.")
        return super().perform(options)
