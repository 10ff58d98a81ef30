"""The work of the nvidia_driver role."""

from __future__ import annotations

from ..plugin_utils._step_action import StepAction
from ..plugin_utils._step_options import PLATFORM, REPOSITORY, Options, automatic, lists_of, required


class ActionModule(StepAction):
    step = "_driver.role.ensure"
    heeds_lock = True
    options = {
        **required(str, "branch", "ubuntu_branch", "rhel_branch", "version", "state", "modules", "source"),
        **required(str, "ubuntu_cuda_repo_baseurl", "rhel_cuda_repo_baseurl", "rhel_cuda_repo_gpgkey"),
        **required(str, "signing_key", "signing_certificate", "module_file", "module_params", "expected_kernel"),
        **required(bool, "hold", "persistence", "peermem", "skip_reboot", "has_rebooted"),
        **automatic("ubuntu_install_from_cuda_repo", "fabric_manager", "imex"),
        **lists_of(str, "extra_packages"),  # of an image; its kernels come before the driver
        **PLATFORM,
        **REPOSITORY,
    }

    def perform(self, options: Options) -> Options:
        return super().perform({**options, "is_local": self.is_local})
