"""Works out the slurm_gpu role's variables from those of every host of the cluster. It asks no host."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from ..module_utils._base.errors import GpufleetError
from ..module_utils._slurm import variable_rules
from ..module_utils._slurm.job_mode import mode_rules
from ..plugin_utils._other_hosts import Variables
from ..plugin_utils._step_action import StepAction
from ..plugin_utils._step_options import Options, lists_of, optional, required

_PREFIX = "slurm_gpu_"
_TYPES = ArgumentSpecValidator(
    {
        **optional(dict, "settings", "cgroup_settings"),
        **optional(str, "partition", "oversubscribe", "config_path"),
        **optional(int, "shards", "mps"),
        **optional(bool, "configless", "spank", "allow_unsafe_changes", "overwrite_node_files", "resume_new_nodes"),
        "compute_modes": {"type": "list", "elements": "str", "choices": list(mode_rules.NUMBERS)},
    }
)


class ActionModule(StepAction):
    options = {
        **required(dict, "defaults"),
        **required(str, "controller"),
        **lists_of(str, "members", "nodes", "others"),
    }

    def perform(self, options: Options) -> Options:
        """`common` holds a host's own values, unless `hosts` has others for it."""
        if not options["members"]:
            raise GpufleetError(
                "The inventory names no controller, so nothing was changed. Put it in slurm_controllers."
            )
        defaults = {name: options["defaults"][_PREFIX + name] for name in variable_rules.NAMES}
        controller, members = options["controller"], sorted(options["members"])
        stated = {host: self._stated(host, defaults) for host in sorted({*members, *options["others"]})}
        of_members = {host: stated[host] for host in members}
        cluster = variable_rules.for_the_cluster(of_members, defaults, controller, set(options["nodes"]))
        common = variable_rules.for_host(stated, defaults, controller, "")
        own = {host: variable_rules.for_host(stated, defaults, controller, host) for host in stated}
        hosts = {host: values for host, values in own.items() if values != common}
        return {"changed": False, "cluster": cluster, "common": common, "hosts": hosts}

    def _stated(self, host: str, defaults: Mapping[str, Any]) -> dict[str, Any]:
        """A variable that has its default counts only if the inventory says so."""
        variables, inventory = Variables(self, host), self.variables["hostvars"][host]
        values = {name: variables.get(_PREFIX + name) for name in variable_rules.NAMES}
        values = {
            name: value for name, value in values.items() if value != defaults[name] or _PREFIX + name in inventory
        }
        checked = _TYPES.validate(values)
        if checked.error_messages:
            raise GpufleetError(f"A variable {_PREFIX}* of {host} is wrong. Ansible says: {checked.errors.msg}")
        return {name: checked.validated_parameters[name] for name in values if values[name] is not None}
