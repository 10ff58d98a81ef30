"""The action of a public module, which sends pure-Python libraries from the controller along with it."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._base import carried
from ..module_utils._base.errors import GpufleetError
from ._sources import library_sources


class CarryingAction(ActionBase):
    _supports_async = True
    required: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()  # the module says so where a node turns out to need one

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        self._variables = task_vars
        try:
            return self.run_carrying(self._task.resolved_action, self.prepared(dict(self._task.args)))
        except GpufleetError as error:
            return {"failed": True, "msg": str(error)}

    def prepared(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return arguments

    def run_carrying(self, module: str, arguments: dict[str, Any]) -> dict[str, Any]:
        sources: dict[str, str] = {}
        for name in (*self.required, *self.optional):
            sources.update(library_sources(name, name in self.required))
        is_async = bool(self._task.async_val) and not self._connection.has_native_async
        try:
            arguments = {**arguments, "controller_libraries": carried.pack(sources)}
            return dict(self._execute_module(module, arguments, task_vars=self._variables, wrap_async=is_async))
        finally:
            if not is_async:
                self._remove_tmp_path(self._connection._shell.tmpdir)
