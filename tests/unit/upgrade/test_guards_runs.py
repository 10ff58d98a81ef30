"""Two runs at once, and a run that takes up where another was cut."""

import json
import os
import subprocess
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base import node_lock, state_file
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._base.run import Run
from ansible_collections.gpufleet.core.plugins.module_utils._packages import package_files
from ansible_collections.gpufleet.core.plugins.module_utils._packages.package_tool import Change
from ansible_collections.gpufleet.core.plugins.module_utils._upgrade import course, move, plan, state
from ansible_collections.gpufleet.core.plugins.plugin_utils import _run_identity
from ansible_collections.gpufleet.core.plugins.plugin_utils._locking_action import LockingAction

from tests.editing import write
from tests.simulated import FAILURE, GPU_SPEC, PLAIN_SPEC

A, B = ({"run": name, "controller": "c", "pid": 1, "name": "me@c"} for name in "ab")
SETTINGS = {"drained_by_site": False, "in_kubernetes": False, "lock_timeout": 0}
SIDE = {"driver": None, "toolkit": "1", "kernel": "k"}
# All that the first release wrote.
PREPARED = {
    "old": {**SIDE, "packages": {"a": "1"}},
    "new": {**SIDE, "packages": {"a": "2"}},
    "reboots": False,
    "known_errors": [],
    "has_begun": False,
    "found": {},
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(state_file, "DIRECTORY", str(tmp_path))
    for module, name in ((node_lock, "PATH"), (node_lock, "_TURNS"), (state, "PATH"), (state, "_CACHE")):
        monkeypatch.setattr(module, name, str(tmp_path / f"{module.__name__[-5:]}{name}"))
    return tmp_path


def test_only_a_run_that_is_known_to_be_over_is_displaced():
    with subprocess.Popen(["true"]) as ended:
        pass
    own = {**_run_identity.owner(), "held_by": "upgrade.yml, run by me"}
    action = SimpleNamespace(
        steps_before_lock=("begin",), leaves_alone=("remove.yml",), _task=SimpleNamespace(check_mode=False)
    )

    def may_displace(step="begin", break_lock=False, **holder):
        return LockingAction.may_displace(action, own | holder, {"step": step, "platform": {"break_lock": break_lock}})

    assert not may_displace(pid=os.getpid())
    assert not may_displace(pid=ended.pid, controller="another")
    assert not may_displace("install", True, pid=ended.pid)
    assert may_displace(pid=ended.pid)
    assert not may_displace(pid=ended.pid, held_by="remove.yml, run by me")
    assert may_displace(break_lock=True, controller="another")
    action._task.check_mode = True
    assert may_displace("install", pid=ended.pid)


@pytest.mark.parametrize(
    ("stored", "begins"), [({"prepared_by": "a"}, True), ({"prepared_by": "b"}, False), ({"has_begun": True}, True)]
)
def test_a_run_begins_only_what_it_has_prepared_or_what_has_begun(node, stored, begins):
    state.save(PREPARED | stored)
    with nullcontext() if begins else pytest.raises(GpufleetError, match="Another run has prepared"):
        course.begin(Run(), {"owner": A, "reboot": False})
    assert os.path.exists(node_lock.PATH) == begins


@pytest.mark.parametrize(
    "text",
    ["", "{}", *(json.dumps({"format": 1, **PREPARED, **part}) for part in ({"new": {}}, {"found": {"mig": []}}))],
)
def test_an_incomplete_state_file_is_named(text):
    write(Path(state.PATH), text)
    with pytest.raises(GpufleetError, match="not in format 1, or incomplete"):
        state.load()


@pytest.mark.parametrize("uses_apt", [True, False])
@pytest.mark.parametrize("fault", [None, "gone", "damaged", "other"])
def test_no_package_leaves_unless_its_successors_files_are_sound(node, folder, uses_apt, fault):
    if fault != "gone":
        write(folder / f"new/a.{'deb' if uses_apt else 'rpm'}", "")
    node.answer("^dpkg-deb --show" if uses_apt else "^rpm --query", "a 3" if fault == "other" else "a 2")
    node.answer("--contents|--checksig", FAILURE if fault == "damaged" else "")
    with pytest.raises(GpufleetError, match="lacks a sound file of a") if fault else nullcontext():
        package_files.install(uses_apt, str(folder / "new"), {"a": "2"}, ["b"], 0)
    assert len(node.called("^dpkg --|^rpm --(erase|upgrade)")) == (0 if fault else 2)


@pytest.mark.parametrize(("side", "spec"), [("new", PLAIN_SPEC), ("old", GPU_SPEC)])
def test_packages_do_not_move_under_work(node, monkeypatch, side, spec):
    here = SimpleNamespace(settings=SETTINGS)
    move._require_idle(here, True)
    state.save(PREPARED | {"reboots": True})
    monkeypatch.setattr(move.platform, "enter", lambda _: here)
    monkeypatch.setattr(move, "session", lambda *_: nullcontext(SimpleNamespace(installed={}, unfinished={})))
    node.start_in_podman("job", spec)
    with pytest.raises(GpufleetError, match="has work again: container job"):
        move.install(Run(), {"side": side, "platform": {}})


def test_the_module_is_not_unloaded_under_work(node):
    node.start("python3", opens=["/dev/nvidia0"])
    with pytest.raises(GpufleetError, match="has work again: program python3"):
        move._reload(Run(), SimpleNamespace(settings=SETTINGS))


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (Change("linux-image-6.1.0-9-amd64", "6.1"), "also bring linux-image"),
        (Change("lustre-client", None), "also remove lustre-client"),
        (Change("libnvidia-ml1", None), None),
        (Change("dkms", "3"), None),
    ],
)
def test_an_upgrade_brings_no_kernel_and_removes_only_the_drivers(change, complaint):
    packages = SimpleNamespace(tool=SimpleNamespace(simulate_exchange=lambda *_: [change]))
    with pytest.raises(GpufleetError, match=complaint) if complaint else nullcontext():
        assert plan._changes(packages, {}, []) == dict([change])
