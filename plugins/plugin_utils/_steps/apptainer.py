"""The steps of the role apptainer."""

from __future__ import annotations

from dataclasses import replace

from ...module_utils._apptainer.settings import ApptainerSettings
from .. import _declarations
from .._step_action import Result, StepAction, skipped

ROLE = "apptainer"


def install(step: StepAction) -> Result:
    # Not with step.read, since the logins are to reach only a host that pulls.
    settings = _declarations.read(ApptainerSettings, step.variables, step.variable)
    if not step.notes.python:
        return skipped("it has no Python")
    return step.call("_apptainer.role.ensure", {"settings": replace(settings, ngc_api_key="", logins={})})


def pull(step: StepAction) -> Result:
    return step.call("_apptainer.role.pull", {"settings": step.read(ApptainerSettings)})
