"""Runs a step on hosts outside the play, many at once.

Ansible has no way to do that: a loop that delegates takes one host after another, and waits for each dead one. So each
host gets a connection of its own here, set up from its variables as Ansible would.
"""

from __future__ import annotations

import contextvars
import os
import shlex
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ansible import constants
from ansible.errors import AnsibleError
from ansible.module_utils.parsing.convert_bool import boolean
from ansible.playbook.play_context import PlayContext
from ansible.plugins.loader import become_loader, connection_loader

from ..module_utils._base import printable
from ..module_utils._base.errors import GpufleetError
from ..module_utils._system import platform_rules
from . import _templating
from ._notes import HostNotes
from ._step_action import Result, StepAction


class Variables:
    """One host's, as the running task would see them there: with those of the play, the role and the command line."""

    def __init__(self, action: StepAction, name: str) -> None:
        manager = action._task.get_variable_manager()
        self.host = manager._inventory.get_host(name)
        self.raw = manager.get_vars(play=action._task.get_play(), host=self.host, task=action._task)
        self.templar = action._templar.copy_with_new_env(available_variables=self.raw)

    def get(self, name: str, default: Any = None) -> Any:
        try:
            return _templating.work_out(self.templar, self.raw, name) if name in self.raw else default
        except AnsibleError as error:
            raise GpufleetError(f"{name} of {self.host.name} cannot be worked out: {error}") from error

    def options_of(self, kind: str, plugin: Any) -> dict[str, Any]:
        names = constants.config.get_plugin_vars(kind, plugin._load_name)
        return {name: self.get(name) for name in names if name in self.raw}


def run(action: StepAction, pythons: Mapping[str, str], work: Callable[[StepAction], Result]) -> dict[str, Result]:
    """Do `work` on each host of `pythons`, which has its Python, or is empty where that is not known yet.

    A result has `python` too. Where the step could not be run, it has `unreached` alone, with the cause.
    """
    results: dict[str, Result] = {}
    with ThreadPoolExecutor(int(action.variables.get("ansible_forks", constants.DEFAULT_FORKS))) as pool:
        running = {}
        for name, python in pythons.items():
            try:
                there = _action_on(action, Variables(action, name))
            except (AnsibleError, GpufleetError) as error:
                results[name] = {"unreached": printable.line(error, 200)}
            else:
                running[name] = pool.submit(contextvars.copy_context().run, _attempt, there, python, work)
    return results | {name: future.result() for name, future in running.items()}


def _attempt(there: StepAction, python: str, work: Callable[[StepAction], Result]) -> Result:
    try:
        python = python or _find_python(there)
        there.notes = HostNotes(python=python)  # which are never saved
        result = work(there)
        there._remove_tmp_path(there._connection._shell.tmpdir)
    except (AnsibleError, GpufleetError) as error:
        return {"unreached": printable.line(error, 200)}
    finally:
        there._connection.close()
    if "actions" not in result:  # the step did not start, as when sudo wants a password
        return {"unreached": printable.line(result.get("module_stderr") or result.get("msg"), 200)}
    return {**result, "python": python}


def _find_python(there: StepAction) -> str:
    named = there.variables["ansible_python_interpreter"]
    pythons = platform_rules.PYTHONS if named.startswith("auto") else [named, *platform_rules.PYTHONS]
    suits = shlex.quote(platform_rules.PYTHON_SUITS)
    tries = (f"{{ {name} -B -c {suits} 2>/dev/null && echo PYTHON={n}.; }}" for n, name in enumerate(pythons))
    said = there._low_level_execute_command(" || ".join(tries), sudoable=False)["stdout"]
    if found := [python for n, python in enumerate(pythons) if f"PYTHON={n}." in said]:
        return str(found[0])
    raise GpufleetError("it has no Python 3.9 or newer")


def _action_on(action: StepAction, variables: Variables) -> StepAction:
    task, kind = action._task, variables.get("ansible_connection") or action._task.connection
    if action.is_local and kind.removeprefix("ansible.builtin.") == "local":
        raise GpufleetError("it has a local connection, like the host in the play")
    context = PlayContext(play=task.get_play(), passwords=_asked_passwords(action))
    context = context.set_task_and_variable_override(task=task, variables=variables.raw, templar=variables.templar)
    context.post_validate(templar=variables.templar)
    context.remote_addr = context.remote_addr or variables.host.address
    # By its full name, since Mitogen would put a connection in its place that works only for the play's hosts.
    plugin = "ansible.builtin.ssh" if kind in ("ssh", "smart") else kind
    connection = connection_loader.get(
        plugin, context, new_stdin=None, task_uuid=task._uuid, ansible_playbook_pid=str(os.getppid())
    )
    if not connection:
        raise GpufleetError(f"its connection plugin {kind} was not found")
    keywords = {**task.dump_attrs(), "timeout": context.timeout}
    del keywords["retries"]  # which are the task's, and not the connection's
    keywords |= {key: getattr(context, key) for key in ("password", "become_pass") if getattr(context, key)}
    connection.set_options(task_keys=keywords, var_options=variables.options_of("connection", connection))
    connection._shell.set_options(task_keys=keywords, var_options=variables.options_of("shell", connection._shell))
    becomes = variables.get("ansible_become")
    if task.become if becomes is None else boolean(becomes):
        become = become_loader.get(variables.get("ansible_become_method") or task.become_method)
        become.set_options(task_keys=keywords, var_options=variables.options_of("become", become))
        connection.set_become_plugin(become)
    there = type(action)(task, connection, context, action._loader, variables.templar, action._shared_loader_obj)
    there.variables = {
        **variables.raw,
        "ansible_python_interpreter": variables.get("ansible_python_interpreter", "auto"),
    }
    there.host = variables.host.name
    there.shared = action.shared
    there.secrets = action.secrets
    return there


def _asked_passwords(action: StepAction) -> dict[str, str]:
    """Give the passwords from the command line. One that is set for the play's host must not go to another."""
    own = action.variables["hostvars"][action.variables["inventory_hostname"]]
    keys = {"conn_pass": "password", "become_pass": "become_pass"}
    return {
        key: getattr(action._play_context, field)
        for key, field in keys.items()
        if not any(name in own for name in constants.MAGIC_VARIABLE_MAPPING[field])
    }
