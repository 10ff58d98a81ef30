"""Gathers the doctor's results on the controller, and writes the reports there."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._base.errors import GpufleetError
from ..plugin_utils import _fleet_files


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        arguments, hostvars = self._task.args, (task_vars or {})["hostvars"]
        # Without templating, which is slow, and which must never see what a node has said.
        results = {str(name): hostvars.raw_get(name).get("__doctor_result") for name in arguments["hosts"]}
        try:
            found = _fleet_files.publish(results, arguments["select"], arguments["directory"], self._task.check_mode)
        except (GpufleetError, OSError) as error:
            return {"failed": True, "msg": str(error)}
        return {"changed": False, **found}
