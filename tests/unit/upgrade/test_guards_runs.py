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
from ansible_collections.gpufleet.core.plugins.module_utils._system.platform import Platform
from ansible_collections.gpufleet.core.plugins.module_utils._system.settings import SharedSettings
from ansible_collections.gpufleet.core.plugins.module_utils._system.situation import Situation
from ansible_collections.gpufleet.core.plugins.module_utils._upgrade import course, move, plan, state
from ansible_collections.gpufleet.core.plugins.plugin_utils import _run_identity

from tests.editing import write
from tests.simulated import FAILURE, GPU_SPEC, PLAIN_SPEC

OWNER = node_lock.Owner(run="a", controller="c", pid=1, name="me@c")
PLATFORM = Platform(None, "", False, SharedSettings(), Situation(), {})
SIDE = {"driver": None, "kernel": "k", "toolkit": "1"}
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


def store(content):
    return write(Path(state.PATH), json.dumps({"format": 1, **content}, indent=1) + "\n")


@pytest.mark.parametrize("more", [{}, {"prepared_by": "a", "ran_slurmd": False, "is_on_trial": True}])
def test_a_stored_upgrade_is_saved_again_with_the_same_bytes(more):
    path = store(PREPARED | more)
    before = path.read_text()
    state.save(state.require())
    assert path.read_text() == before


def test_only_a_run_that_is_known_to_be_over_is_displaced():
    with subprocess.Popen(["true"]) as ended:
        pass
    own = {**_run_identity.owner()._asdict(), "held_by": "upgrade.yml, run by me"}

    def may_displace(is_before_lock=True, break_lock=False, check_mode=False, **holder):
        step = SimpleNamespace(check_mode=check_mode, shared=SharedSettings(break_lock=break_lock))
        return _run_identity.may_displace(
            step, own | holder, is_before_lock=is_before_lock, leaves_alone=("remove.yml",)
        )

    assert not may_displace()
    assert not may_displace(pid=os.getpid(), started=0)
    assert not may_displace(pid=ended.pid, controller="another")
    assert not may_displace(is_before_lock=False, break_lock=True, pid=ended.pid)
    assert may_displace(pid=ended.pid)
    assert not may_displace(pid=ended.pid, held_by="remove.yml, run by me")
    assert may_displace(break_lock=True, controller="another")
    assert may_displace(is_before_lock=False, check_mode=True, pid=ended.pid)


@pytest.mark.parametrize(
    ("stored", "begins"), [({"prepared_by": "a"}, True), ({"prepared_by": "b"}, False), ({"has_begun": True}, True)]
)
def test_a_run_begins_only_what_it_has_prepared_or_what_has_begun(node, stored, begins):
    store(PREPARED | stored)
    with nullcontext() if begins else pytest.raises(GpufleetError, match="Another run has prepared"):
        course.begin(PLATFORM, OWNER, reboots=False, cancels=False)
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
    with pytest.raises(GpufleetError, match="lacks an undamaged package file of a") if fault else nullcontext():
        package_files.install(uses_apt, str(folder / "new"), {"a": "2"}, ["b"], 0)
    assert len(node.called("^dpkg --|^rpm --(erase|upgrade)")) == (0 if fault else 2)


@pytest.mark.parametrize(("side", "spec"), [("new", PLAIN_SPEC), ("old", GPU_SPEC)])
def test_packages_do_not_move_under_work(node, monkeypatch, side, spec):
    move._require_idle(PLATFORM, every=True)
    store(PREPARED | {"reboots": True})
    monkeypatch.setattr(move, "session", lambda *_: nullcontext(SimpleNamespace(installed={}, unfinished={})))
    node.start_in_podman("job", spec)
    with pytest.raises(GpufleetError, match="has work again: container job"):
        move.install(Run(), PLATFORM, side, holds=True)


def test_the_module_is_not_unloaded_under_work(node):
    node.start("python3", opens=["/dev/nvidia0"])
    with pytest.raises(GpufleetError, match="has work again: program python3"):
        move._reload(Run(), PLATFORM)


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
