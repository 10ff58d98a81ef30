"""The steps of the slurm_gpu role."""

from __future__ import annotations

from ..plugin_utils import _tool_archive
from ..plugin_utils._step_action import StepAction
from ..plugin_utils._step_options import PLATFORM, Options, lists_of, optional, required, secret

_CLUSTER: Options = {
    **required(dict, "settings", "cgroup_settings"),
    **required(str, "partition", "oversubscribe", "config_path"),
    **required(int, "shards", "mps"),
    **required(bool, "configless", "spank", "allow_unsafe_changes", "overwrite_node_files"),
    **required(list, "compute_modes"),
}
_HOST: Options = {
    **required(str, "name"),
    **{name: {"type": "bool", "default": False} for name in ("is_in_play", "is_controller", "is_node")},
    "is_address_set": {"type": "bool", "default": False},
    "address": {"type": "str"},
    "autodetect": {"type": "str", "choices": ["auto", "nvml", "nvidia", "off"]},  # YAML reads a bare off as false
    "gpus": {"type": lambda value: None if value == "discover" else value},
    "node_settings": {"type": "dict"},
}


class ActionModule(StepAction):
    steps = {
        "prepare": "slurm_host.prepare",
        "plan": "slurm_plan.plan",
        "check": "slurm_checks.check_node",
        "commit": "slurm_controller.commit",
        "write": "slurm_member.write",
        "apply": "slurm_controller.apply",
        "restore": "slurm_member.restore",
        "recover": "slurm_controller.recover",
        "start": "slurm_member.start",
        "verify": "slurm_controller.verify",
    }
    options = {
        "cluster": {"type": "dict", "required": True, "options": _CLUSTER},
        "host": {"type": "dict", "options": _HOST},
        **lists_of(dict, "hosts"),
        **lists_of(str, "inventory"),
        **optional(dict, "plan"),
        **optional(str, "spank_source"),
        **secret(str, "key"),
        **PLATFORM,
    }

    def perform(self, options: Options) -> Options:
        if options["step"] == "prepare":
            options["tool"] = _tool_archive.encoded()
        elif options["step"] == "recover":
            options["failure"] = self.variables.get("ansible_failed_result", {}).get("msg", "")
        return super().perform(options)
