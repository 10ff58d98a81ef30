"""Does the step that the option `name` chooses, such as slurm.plan. The other options are its arguments."""

from __future__ import annotations

import atexit

from ..plugin_utils._step_action import StepAction

# Here the steps of site.yml are compiled once, and not in each host's process.
from ..plugin_utils._steps import node  # noqa: F401  # pylint: disable=unused-import
from ..plugin_utils._summary import account


@atexit.register
def _sum_up_early_stop() -> None:
    """Show the summary where the playbook has not come to it: Ansible stops once all of a play's hosts have failed."""
    if account.is_open():
        from ..plugin_utils._summary import publishing

        if account.opening().playbook == "upgrade":
            from ..plugin_utils._rollout import closing

            closing.after_early_stop()
        publishing.after_early_stop()


class ActionModule(StepAction):
    pass
