"""Does the step that the option `name` chooses, such as slurm.plan. The other options are its arguments."""

from __future__ import annotations

from ..plugin_utils._step_action import StepAction

# Here the steps of site.yml are compiled once, and not in each host's process.
from ..plugin_utils._steps import node  # noqa: F401  # pylint: disable=unused-import


class ActionModule(StepAction):
    pass
