"""The action behind each role: it checks the options here, and runs one function of the library on the node."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ansible.errors import AnsibleConnectionFailure
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible.plugins.action import ActionBase

from ..module_utils._base import carried
from ..module_utils._base.errors import GpufleetError
from . import _masking, _run_identity, _sources
from ._step_options import Options, naming_variables


class StepAction(ActionBase):
    # Functions are named, and not imported, since Ansible compiles a collection's code at each start.
    step = ""
    steps: Mapping[str, str] = {}  # where the option `step` chooses among several
    options: Mapping[str, Any] = {}
    keeps_record = True
    heeds_lock = False  # its steps wait for one another, and are refused while another run has the node
    # By step, what is pending if the host that it is delegated to is dead. Ansible would end the play for all hosts.
    if_unreachable: Mapping[str, str] = {}
    _masked: Sequence[str] = ()  # `prepared` may ask the node before they are known

    def run(self, tmp: None = None, task_vars: Options | None = None) -> Options:
        super().run(tmp, task_vars)
        self.variables = task_vars or {}
        spec = {**self.options, **({"step": {"required": True, "choices": list(self.steps)}} if self.steps else {})}
        try:
            checked = ArgumentSpecValidator(spec).validate(self.prepared(dict(self._task.args)))
        except GpufleetError as error:
            return {"failed": True, "msg": str(error)}
        self._masked = sorted(set(_masking.passwords(spec, checked.validated_parameters)))
        try:
            if checked.error_messages:
                raise GpufleetError(naming_variables(checked.errors.msg))
            self._refuse_mistaken_host()
            result = self.perform(checked.validated_parameters)
        except GpufleetError as error:
            result = {"failed": True, "msg": str(error)}
        except AnsibleConnectionFailure:
            if not (line := self.if_unreachable.get(checked.validated_parameters.get("step", ""))):
                raise
            pending = [line.format(host=self._task.delegate_to)]
            result = {"changed": False, "is_unreachable": True, "actions": [], "pending": pending}
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)
        return _masking.masked(result, self._masked)

    def prepared(self, arguments: Options) -> Options:
        """Before the options are checked."""
        return arguments

    def perform(self, options: Options) -> Options:
        function = self.step or self.steps[options["step"]]
        return self._call_in_turn(function, options) if self.heeds_lock else self._call(function, options)

    def _call_in_turn(self, function: str, options: Options) -> Options:
        options = {**options, "owner": _run_identity.owner(), "displaced": None}
        result = self._call(function, options)
        if (holder := result.get("holder")) and self.may_displace(holder, options):
            return self._call(function, {**options, "displaced": holder["run"]})
        return result

    def may_displace(self, holder: Mapping[str, Any], options: Options) -> bool:
        """Only the playbooks that can finish another run's work do so."""
        return False

    @property
    def is_local(self) -> bool:
        return bool(self._connection.transport == "local")

    def gather_facts(self) -> Options:
        return self._call("_system.facts.as_result", {})

    def _refuse_mistaken_host(self) -> None:
        """Under ansible-pull every host is local, so a step that is meant for another would be done here."""
        name, other = self.variables["inventory_hostname"], self._task.delegate_to
        if other in (None, "", name) or not self.is_local:
            return
        own = self.variables["hostvars"][name].get("ansible_connection") or self._task.connection
        if own.removeprefix("ansible.builtin.") == "local":
            raise GpufleetError(
                f"A step for {other} would run on {name}, since both have a local connection. With ansible-pull, "
                "run gpufleet.core.node, and set Slurm, Kubernetes and the registry up from a controller."
            )

    def _call(self, function: str, options: Options) -> Options:
        module = function.rpartition(".")[0]
        entries = (module, "_base.outcome", "_base.carried")
        library = _sources.once_per_run(module, lambda: carried.pack(_sources.needed_by(entries)))
        arguments = {"library": library, "function": function, "options": options, "keeps_record": self.keeps_record}
        arguments["secrets"] = list(self._masked)
        return dict(self._execute_module("gpufleet.core._step", arguments, task_vars=self.variables))
