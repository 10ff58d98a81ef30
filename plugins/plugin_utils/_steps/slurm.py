"""The steps of the role slurm_gpu that concern one host or image alone."""

from __future__ import annotations

import base64
import os
from dataclasses import replace
from pathlib import Path

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from ...module_utils._base import files
from ...module_utils._base.errors import GpufleetError
from ...module_utils._slurm.cluster.member_rules import Member, Supplies
from ...module_utils._slurm.settings import BootSettings, ClusterSettings, HostSettings, SourceSettings
from .. import _notes
from .._step_action import LATE_CHANGE, NODE_CHANGE, Result, StepAction, skipped

ROLE = "slurm_gpu"
NO_PYTHON = "it has no Python yet"
_SPANK_SOURCE = Path(__file__).resolve().parents[3] / "roles/slurm_gpu/files/gpu_mode.c"
_PARTS = ("client", "node", "controller", "headers")


def describe(step: StepAction) -> Result:
    """Give the host's description for the plan, as `description`. The node's own step may have made it."""
    if not step.notes.python or step.notes.is_image or step.situation.lists_needs:
        return {**skipped("it is in no plan"), "is_image": step.notes.is_image}
    is_outdated = _notes.is_marked(NODE_CHANGE) or _notes.is_marked(LATE_CHANGE)
    if step.notes.slurm_description and not is_outdated:
        description, step.notes.slurm_description = step.notes.slurm_description, None
        return {"changed": False, "description": description, "is_image": False}
    result = step.call("_slurm.cluster.host.as_result", own_arguments(step))
    return {**result, "is_image": False}


def check_image(step: StepAction) -> Result:
    """Refuse wrong variables for an image's nodes, before the build has changed anything."""
    if not step.notes.python:
        return skipped(NO_PYTHON)
    _key_for_image(_checked_boot(step))
    return {"changed": False}


def install_in_image(step: StepAction) -> Result:
    """Add Slurm's node daemon to an image, which belongs to no cluster yet."""
    if not step.notes.python:
        return skipped(NO_PYTHON)
    boot = _checked_boot(step)
    key = _key_for_image(boot)
    if key:
        step.secrets.add(key)
    arguments = {"cluster": step.read(ClusterSettings), "boot": boot, "key": key}
    return step.call("_slurm.image.ensure", {**own_arguments(step), **arguments})


def controller_name(step: StepAction) -> str:
    return str(next(iter(step.variables["groups"].get("slurm_controllers", [])), ""))


def own_member(step: StepAction) -> Member:
    """Describe the task's own host by its own variables, without those that it takes from the controller."""
    name, settings = step.variables["inventory_hostname"], step.read(HostSettings)
    return Member(
        name=name,
        is_in_play=True,
        is_controller=name == controller_name(step),
        is_node="slurm_nodes" in step.variables["group_names"] or step.notes.is_image,
        address=settings.address or str(step.variable("ansible_host", name)),
        settings=settings,
    )


def own_arguments(step: StepAction) -> dict[str, Member | Supplies]:
    """Give all that `host.describe` takes."""
    return {"member": own_member(step), "supplies": own_supplies(step)}


def own_supplies(step: StepAction) -> Supplies:
    spank_source = _SPANK_SOURCE.read_text(encoding="utf-8").rstrip()  # a built plugin has the digest of just this
    return Supplies(checked_source(step.read(SourceSettings)), spank_source)


def checked_source(source: SourceSettings) -> SourceSettings:
    spec = {part: {"type": "list", "elements": "str"} for part in _PARTS}
    checked = ArgumentSpecValidator(spec).validate(source.packages)
    if checked.error_messages:
        raise GpufleetError(f"Correct slurm_gpu_packages. Ansible says: {checked.errors.msg}")
    return replace(source, packages=checked.validated_parameters)


def _checked_boot(step: StepAction) -> BootSettings:
    from ...module_utils._slurm import image  # late, since most runs have no image

    boot = step.read(BootSettings)
    image.check(boot)
    return boot


def _key_for_image(boot: BootSettings) -> str:
    """Read, in base64, the key that is to be kept in the image."""
    if not boot.munge_key_in_image:
        return ""
    key = files.read(os.path.expanduser(boot.munge_key_in_image))
    if not key:
        raise GpufleetError(
            f"{boot.munge_key_in_image}: this file is missing or empty on the Ansible controller. Check "
            "slurm_gpu_munge_key_in_image."
        )
    return base64.b64encode(key).decode()
