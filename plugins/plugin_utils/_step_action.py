"""The action behind every role. It runs a function of `_steps` here, which calls the library on the node."""

from __future__ import annotations

import gc
import importlib
import json
import os
import sys
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.plugins.action import ActionBase

from ..module_utils._base import carried, printable, shapes
from ..module_utils._base.errors import GpufleetError
from ..module_utils._system.settings import SharedSettings, SummarySettings
from ..module_utils._system.situation import Situation
from . import _declarations, _masking, _notes, _run_identity, _sources, _templating
from ._summary import account, telling
from ._summary.account import Entry, Kind

Result = dict[str, Any]
NODE_CHANGE = "node change"  # in any node's own step, which may have taken long enough to outdate descriptions
LATE_CHANGE = "late change"  # one after the nodes' own step, whose verdicts it outdates
_MODULE = "gpufleet.core._step"
_POLL_SECONDS = 2
_LEADS = {
    Kind.FAILURE: "FAILED: ",
    Kind.SETBACK: "FAILED: ",
    Kind.UNREACHABLE: "UNREACHABLE: ",
    Kind.PENDING: "PENDING: ",
    Kind.LEFTOVER: "Left over: ",
    Kind.NOTICE: "",
    Kind.OF_FLEET: "",
}


def skipped(reason: str) -> Result:
    return {"changed": False, "skipped": True, "skip_reason": reason}


def _listed(result: Result, check_mode: bool) -> list[str]:
    """List all that a step has done and left."""
    done = "Would" if check_mode else "Done"
    lines = [f"{done}: {action}" for action in result.get("actions", ())]
    lines += [f"PENDING: {one}" for one in result.get("pending", ())]
    lines += [f"Left over: {one}" for one in result.get("digest", {}).get("leftovers", ())]
    return [*lines, *result.get("digest", {}).get("notices", ()), *result.get("remarks", ())]


def _worded(entry: Entry, check_mode: bool) -> str:
    """Word what a step has told as `_listed` words its result."""
    lead = _LEADS.get(entry.kind, "Would: " if check_mode else "Done: ")
    return printable.line(f"{entry.host}: {lead}{entry.text}" if entry.host else entry.text, sys.maxsize)


class StepAction(ActionBase):
    _supports_async = True

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.variables: dict[str, Any] = {}
        self.secrets: set[str] = set()
        self.reaches_slurm = True  # false where the run's tags leave the role slurm_gpu out
        self.host = ""  # where `call` goes: the one that the task is delegated to, or else its own
        self.subject = ""  # the host that the step changes, if that is not where it runs
        self.concerns_cluster = False  # its changes are to the whole cluster
        self.tells_result = True  # false where the summary is not to have the result's lists, as of a rehearsal
        self._told: list[Entry] = []

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> Result:
        super().run(tmp, task_vars)
        gc.freeze()  # or the collector has this worker copy all that it shares with Ansible's main process
        self.variables = task_vars or {}
        self.host = self._task.delegate_to or self.variables["inventory_hostname"]
        arguments = dict(self._task.args)
        file, _separator, name = arguments.pop("name").partition(".")
        steps = importlib.import_module(f"._steps.{file}", __package__)
        try:
            self._open_account()
            self._warn_of_typos()
            result = getattr(steps, name)(self, **arguments)
        except GpufleetError as error:
            result = {"failed": True, "msg": str(error)}
        except AnsibleConnectionFailure as error:
            if not self.in_image:
                self.tell(Kind.UNREACHABLE, str(error), self.host)
                self._account_for({})
                raise
            # As a failure, since Ansible runs no `always` for an unreachable host, and the image would stay claimed.
            result = {"failed": True, "msg": str(error)}
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)
        self._task.async_val = 0  # each call has been waited for, so Ansible has no job to poll
        self._note(getattr(steps, "ROLE", ""), result)
        return self._reported(_masking.masked(result, self.secrets))

    def tell(self, kind: Kind, text: str, host: str = "") -> None:
        """Give the summary a line that the result's lists do not have."""
        place = "" if kind is Kind.OF_FLEET else host or self.subject or self.host
        self._told.append(Entry(place, kind, text))

    def _open_account(self) -> None:
        """Begin the summary, in the first step of one of our playbooks. A role that is used alone has none."""
        if "__gpufleet_playbook" not in self.variables or account.is_open():
            return
        hosts, playbook = self.variable("ansible_play_hosts_all"), self.variable("__gpufleet_playbook")
        settings = self.read(SummarySettings)
        file = settings.summary_file and os.path.realpath(os.path.expanduser(settings.summary_file))
        account.open_once(account.Opening(playbook, hosts, self.check_mode, file, settings.fail_on))

    def _account_for(self, result: Result) -> None:
        if not account.is_open() or self._task.no_log:
            return
        entries = [entry._replace(text=_masking.without(entry.text, self.secrets)) for entry in self._told]
        if self._display.verbosity and (shown := [entry for entry in entries if entry.kind is not Kind.NAME]):
            self._display.v("\n".join(_worded(entry, self.check_mode) for entry in shown))
        is_trial = self.check_mode and result.get("actions") and not account.opening().is_preview
        if is_trial or not self.tells_result:
            result = {name: result[name] for name in ("failed", "msg") if name in result}
        entries += telling.entries(self.subject or self.host, result, concerns_cluster=self.concerns_cluster)
        account.add(entries)

    def _reported(self, result: Result) -> Result:
        """Add `summary`, which the role's next task shows unless the playbook's own summary stands for it."""
        self._account_for(result)
        lines = _listed(result, self.check_mode)
        result = {name: value for name, value in result.items() if name not in ("digest", "remarks")}
        if not lines:
            return result
        if account.is_open() and not self._task.no_log:
            self._display.v("\n".join(f"{self.subject or self.host}: {line}" for line in lines))
            result["is_summed_up"] = True
        return {**result, "summary": lines}

    def read(self, kind: type[_declarations.SomeSettings], without: Collection[str] = ()) -> _declarations.SomeSettings:
        """Read and check a role's variables, as the task's own host has them."""
        settings = _declarations.read(kind, self.variables.keys() - without, self.variable)
        values = {kind.PREFIX + name: value for name, value in vars(settings).items()}
        self.secrets.update(_masking.secrets_among(values, _declarations.argument_spec(kind)))
        return settings

    def variable(self, name: str, default: Any = None) -> Any:
        try:
            return _templating.work_out(self._templar, self.variables, name) if name in self.variables else default
        except AnsibleError as error:
            raise GpufleetError(f"{name} cannot be worked out: {error}") from error

    @cached_property
    def shared(self) -> SharedSettings:
        """The shared variables. One that needs the facts has its default until those are gathered."""
        has_facts = "gpufleet" in self.variables.get("ansible_facts", {})
        names = [] if has_facts else self.variables.keys() & _declarations.argument_spec(SharedSettings).keys()
        return self.read(SharedSettings, without=list(filter(self._awaits_facts, names)))

    def _awaits_facts(self, name: str) -> bool:
        if not _templating.refer_to_facts(self.variables, [name]):
            return False
        try:
            self.variable(name)
        except GpufleetError:
            return True
        return False

    def take_facts(self, result: Result) -> None:
        """Let the variables see the facts in a call's result now, and not only in the next task."""
        facts = result.get("ansible_facts", {})
        self.variables |= {**facts, "ansible_facts": {**self.variables.get("ansible_facts", {}), **facts}}
        self._templar.available_variables = self.variables
        self.__dict__.pop("shared", None)

    @cached_property
    def notes(self) -> _notes.HostNotes:
        """Of the task's own host. Changes are saved when the step ends."""
        return _notes.load(self.variables["inventory_hostname"], self.in_image)

    @property
    def situation(self) -> Situation:
        groups = self.variables["group_names"]
        has_controller = "slurm_controllers" in self.variables["groups"] and self.reaches_slurm
        return Situation(
            in_slurm="slurm_nodes" in groups,
            slurm_follows="slurm_nodes" in groups and has_controller and not self.variable("__gpufleet_is_pulled"),
            in_kubernetes="kubernetes_nodes" in groups,
            manages_kubernetes="kubernetes_nodes" in groups and self.shared.kubernetes,
            is_local=self.is_local,
            lists_needs=bool(self.variable("__gpufleet_lists_needs")),
            image_pins=self.variable("__gpufleet_image_pins", {}),
            progress=self.notes.progress,
        )

    @property
    def check_mode(self) -> bool:
        return bool(self._task.check_mode)

    @property
    def is_local(self) -> bool:
        return bool(self._connection.transport == "local")

    @property
    def in_image(self) -> bool:
        return bool(self._connection.transport == "gpufleet.core.chroot")

    def call(
        self,
        function: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        keeps_record: bool = True,
        heeds_lock: bool = False,
        may_displace: Callable[[Mapping[str, Any]], bool] | None = None,
        if_unreachable: str = "",
    ) -> Result:
        """Run a function of the library on the node. It is named, as in "_drain.drain.wait", and not imported here.

        With `heeds_lock` it waits for other steps there, and is refused while another run has the node, unless
        `may_displace` allows it for that holder. `if_unreachable` is what is pending if the host is dead: where a task
        is delegated, Ansible would end the play for all hosts.
        """
        self._refuse_mistaken_host()
        request = {"shared": self.shared, "situation": self.situation, "arguments": arguments or {}}
        request |= {"secrets": sorted(self.secrets), "keeps_record": keeps_record}
        if heeds_lock:
            request["owner"] = _run_identity.owner()
        try:
            result = self._run_module(function, request)
        except AnsibleConnectionFailure as error:
            if not if_unreachable:
                raise
            self.tell(Kind.UNREACHABLE, str(error), self.host)
            pending = [if_unreachable.format(host=self.host)]
            return {"changed": False, "is_unreachable": True, "actions": [], "pending": pending}
        if (holder := result.get("holder")) and may_displace and may_displace(holder):
            return self._run_module(function, {**request, "displaced": holder["run"]})
        return result

    def _run_module(self, function: str, request: Mapping[str, Any]) -> Result:
        module = function.rpartition(".")[0]
        library = _sources.once_per_run(module, lambda: carried.pack(_sources.for_step(module)))
        text = json.dumps(shapes.as_data(request), ensure_ascii=False, default=str)
        arguments: dict[str, Any] = {"function": function, "library": library, "request": text}
        arguments["keeps_compiled"] = request["keeps_record"] and not (self.check_mode or self.in_image)
        self._choose_python()
        self.variables["mitogen_task_isolation"] = "fork"  # or one step would find another's modules loaded
        if self._task.async_val and not self.in_image:
            result = self._run_detached(arguments)
        else:
            result = self._execute_module(_MODULE, arguments, task_vars=self.variables)
        return {name: value for name, value in result.items() if name != "invocation"}

    def _choose_python(self) -> None:
        """Use the Python that the probe has found, since the system's own may be too old."""
        is_own = self.host == self.variables["inventory_hostname"]
        python = (self.notes if is_own else _notes.load(self.host)).python
        delegated = self.variables.get("ansible_delegated_vars", {})
        if python:
            delegated.get(self.host, self.variables)["ansible_python_interpreter"] = python

    def _run_detached(self, arguments: Mapping[str, Any]) -> Result:
        """Start the module as an async job, and wait for it here, so that the step can go on with its result."""
        started = self._execute_module(_MODULE, dict(arguments), task_vars=self.variables, wrap_async=True)
        if "ansible_job_id" not in started:
            return dict(started)
        self._connection._shell.tmpdir = None  # the job has taken it along
        job = {"jid": started["ansible_job_id"], "_async_dir": self.get_shell_option("async_dir")}
        deadline = time.monotonic() + self._task.async_val + _POLL_SECONDS
        while time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
            with suppress(AnsibleConnectionFailure):
                status = self._execute_module("ansible.legacy.async_status", dict(job), task_vars=self.variables)
                if status.get("finished") and "child_pid" in status:  # Ansible has killed it at the limit
                    break
                if status.get("finished"):
                    cleanup = {**job, "mode": "cleanup"}
                    self._execute_module("ansible.legacy.async_status", cleanup, task_vars=self.variables)
                    return dict(status)
        raise GpufleetError(
            f"The step did not end within {self._task.async_val} s, and may have been cut short. Run again to finish "
            "it, with a higher gpufleet_async_timeout. `journalctl -t gpufleet` shows how far it came."
        )

    def _refuse_mistaken_host(self) -> None:
        """Refuse a step for another host under ansible-pull, where every host is local."""
        name, other = self.variables["inventory_hostname"], self._task.delegate_to
        if other in (None, "", name) or not self.is_local:
            return
        own = self.variables["hostvars"][name].get("ansible_connection") or self._task.connection
        if own.removeprefix("ansible.builtin.") == "local":
            raise GpufleetError(
                f"A step for {other} would run on {name}, since both have a local connection. With ansible-pull, "
                "run gpufleet.core.node, and set Slurm, Kubernetes and the registry up from an Ansible controller."
            )

    def _warn_of_typos(self) -> None:
        for name, nearest in _declarations.strangers(self.variables):
            if _notes.mark(f"stranger {name}"):
                self._display.warning(f"{name} is no variable of gpufleet, and is ignored. The nearest is {nearest}.")

    def _note(self, role: str, result: Mapping[str, Any]) -> None:
        """Save the host's notes, with what a step of `role` has done."""
        self.notes.needs += result.get("needs", [])
        if role and result.get("changed"):
            self.notes.progress = replace(self.notes.progress, changed=self.notes.progress.changed | {role})
            _notes.mark(LATE_CHANGE)
        _notes.save(self.variables["inventory_hostname"], self.in_image, self.notes)
