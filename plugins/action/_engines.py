"""The work of the gpu_runtime role."""

from __future__ import annotations

from ..plugin_utils._step_action import StepAction
from ..plugin_utils._step_options import PLATFORM, REPOSITORY, automatic, required


class ActionModule(StepAction):
    step = "_engines.role.ensure"
    heeds_lock = True
    options = {
        **required(bool, "install_docker", "toolkit_coming", "scheduled_by_slurm", "enable_cri", "in_kubernetes"),
        **required(str, "shm_size", "cgroup_driver", "state"),
        **required(dict, "ulimits", "settings"),
        **automatic("default", "cdi"),
        "engines": {"type": "list", "elements": "str", "required": True},
        "rootless_users": {"type": "list", "elements": "str", "required": True},
        **PLATFORM,
        **REPOSITORY,
    }
