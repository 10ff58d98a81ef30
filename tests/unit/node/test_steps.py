"""How the roles' actions get a function of the library run."""

import importlib
import json
import re
import subprocess
import sys

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base import carried, outcome
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.plugin_utils import _sources

from tests.editing import write
from tests.lab.client import CHECKOUT
from tests.playing import local_tasks

LOAD = """
import sys
sys.modules["tomllib"] = None
exec(sys.argv[1]); make_importable(input())
for name in sys.meta_path[0].sources: __import__(name)
assert callable(eval("sys.modules[%r].%s" % tuple(sys.argv[2].rsplit(".", 1))))
"""


def functions():
    for path in sorted(CHECKOUT.glob("plugins/action/_*.py")):
        action = importlib.import_module(f"ansible_collections.gpufleet.core.plugins.action.{path.stem}").ActionModule
        yield from filter(None, (getattr(action, "step", ""), *getattr(action, "steps", {}).values()))


@pytest.mark.parametrize("function", list(functions()))
def test_each_step_exists_and_is_sent_all_that_it_imports(function):
    packed = carried.pack(_sources.needed_by([function.rpartition(".")[0]]))
    argv = [sys.executable, "-IS", "-c", LOAD, (CHECKOUT / "plugins/module_utils/_base/carried.py").read_text()]
    result = subprocess.run([*argv, f"gpufleet.{function}"], input=packed, text=True, capture_output=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("pipelining", ["true", "false"])
def test_text_stays_text_and_the_working_directory_is_not_imported_from(tmp_path, pipelining):
    write(tmp_path / "json.py", "raise SystemExit('shadowed')")
    name = str(tmp_path / 'a"""\\" \'\'\' é\\')
    step = {"gpufleet.core._image_unpack": {"root": str(tmp_path / "root"), "tarball": name}}
    python = write(tmp_path / "python", f'#!/bin/sh\ncd {tmp_path}; exec {sys.executable} "$@"\n')
    python.chmod(0o755)
    played = local_tasks(
        [step], "--check", "-e", f"ansible_python_interpreter={python}", env={"ANSIBLE_PIPELINING": pipelining}
    )
    assert name in played.failure


def test_a_secret_is_masked_and_a_wrong_option_is_named(tmp_path):
    step = {"step": "serve", "port": "hunter2", "ngc_api_key": "hunter2"}
    played = local_tasks([{"gpufleet.core._registry": step}], "-vvv", "--check")
    assert re.search(r"'port'.*int", played.failure)
    assert "hunter2" not in played.failure


def test_a_secret_in_an_error_does_not_leave_the_node(monkeypatch):
    def fail(*_):
        raise GpufleetError("Cannot reach http://me:hunter2@proxy")

    monkeypatch.setattr(outcome, "fail", fail, raising=False)
    arguments = dict.fromkeys(("_ansible_check_mode", "_ansible_diff", "keeps_record"), False)
    printed = outcome.of_step({**arguments, "function": "_base.outcome.fail", "options": {}, "secrets": ["hunter2"]})
    assert json.loads(printed)["msg"] == "Cannot reach http://me:********@proxy"


@pytest.mark.parametrize(("name", "kind"), [("package_lock_timeout", "int"), ("allow_container_stop", "bool")])
def test_a_wrong_shared_variable_is_named(name, kind):
    step = {"import_role": {"name": "gpufleet.core._platform"}}
    played = local_tasks([step], "--check", "-e", f"gpufleet_{name}=ten")
    assert played.failure.startswith(f"Set gpufleet_{name} to a value of the type {kind}.")
