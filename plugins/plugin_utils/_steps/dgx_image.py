"""The step of the dgx_image role."""

from __future__ import annotations

from ...module_utils._driver.settings import DriverSettings
from ...module_utils._image import root_ssh_keys
from ...module_utils._image.settings import DgxImageSettings
from ...module_utils._slurm.settings import SlurmSettings
from .._step_action import Result, StepAction, skipped

ROLE = "dgx_image"


def ensure(step: StepAction) -> Result:
    """Add the cluster's packages, and the SSH files of a reference image that only the build host can read."""
    if step.notes.skip:
        return skipped(step.notes.skip)
    settings, slurm = step.read(DgxImageSettings), step.read(SlurmSettings)
    names_munge_key = any((slurm.munge_key_source, slurm.munge_key_command, slurm.munge_key_in_image))
    arguments = {
        "settings": settings,
        "driver": step.read(DriverSettings),
        "has_munge_key": step.shared.image_slurm and names_munge_key,
        "ssh_files": root_ssh_keys.pack(settings.ssh_keys_from) if settings.ssh_keys_from else {},
    }
    return step.call("_image.dgx_role.ensure", arguments)
