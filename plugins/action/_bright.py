"""The steps of the bright role. To the first it adds what the controller works out."""

from __future__ import annotations

import os
import shlex

from ..module_utils._base.errors import GpufleetError
from ..plugin_utils import _addresses
from ..plugin_utils._step_action import StepAction
from ..plugin_utils._step_options import Options, automatic, lists_of, optional, required, secret

_SSH_OPTIONS = {"port": "Port", "remote_user": "User", "private_key_file": "IdentityFile"}
_SETTINGS: Options = {
    **required(
        str,
        *"""image image_root image_tarball ssh_keys_from category base_category network bmc_address
    bmc_user bmc_ca_file slurm_instance slurm_overlay slurm_queue slurm_oversubscribe
    slurm_autodetect kubernetes_config thin_pool_disk disk_setup_file registry registry_config
    imageupdate kernel built_kernel driver_version kernel_parameters registry_address image_sha256""".split(),
    ),
    **required(dict, "macs", "bmcs", "slurm_settings", "kubernetes_users"),
    **required(bool, *"""bmc_verify_tls bmc_reset slurm singularity kubernetes repartition driver_changes""".split()),
    **required(bool, "slurm_accounting", "allow_loss", "drained_by_site"),
    **required(int, "slurm_gpus"),
    **lists_of(str, "nodes", "kernel_modules"),
}


class ActionModule(StepAction):
    steps = {
        "prepare": "_bright.steps.prepare",
        "add_packages": "_bright.steps.add_packages",
        "configure": "_bright.steps.configure",
    }
    options = {
        "settings": {"type": "dict", "options": _SETTINGS},
        **automatic("default_runtime"),
        **optional(dict, "image", "addresses", "registry"),
        **optional(int, "lock_timeout"),
        **lists_of(str, "packages", "images"),
        **secret(str, "bmc_password", "ngc_api_key"),
        **secret(dict, "logins"),
    }

    def perform(self, options: Options) -> Options:
        result = super().perform(options)
        if result.get("failed") or options["step"] != "prepare":
            return result
        nodes = result.pop("nodes")
        try:
            new = nodes["new"] and _addresses.for_new_nodes(nodes["new"], nodes["network"], nodes["used"])
            return {**result, "addresses": new or {}, "launcher": self._launcher()}
        except GpufleetError as error:
            return {**result, "failed": True, "msg": str(error)}

    def _launcher(self) -> list[str]:
        """How the chroot connection reaches the head node: as Ansible itself does."""
        if self._connection.transport == "local":
            return ["sh", "-c"]
        if self._connection.transport != "ssh":
            raise GpufleetError("The image can be built only over the connections ssh and local. Use one of them.")
        option = self._connection.get_option
        argv = [option("ssh_executable")]
        argv += [word for name in ("", "common_", "extra_") for word in shlex.split(option(f"ssh_{name}args") or "")]
        argv += [
            f'-o{key}="{os.path.expanduser(str(option(name)))}"' for name, key in _SSH_OPTIONS.items() if option(name)
        ]
        argv += ["-oStrictHostKeyChecking=no"] * (not option("host_key_checking"))
        return [*argv, "-oBatchMode=yes", "-T", "--", option("host") or self._play_context.remote_addr]
