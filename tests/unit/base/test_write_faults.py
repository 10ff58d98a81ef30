"""Whatever befalls a write, the file is the old or the new, and the next run finishes the job."""

import errno
import json
import multiprocessing
import os
import signal
import sys
from itertools import count

import pytest
import tomllib
from ansible_collections.gpufleet.core.plugins.module_utils._base import files
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._base.run import Run
from ansible_collections.gpufleet.core.plugins.module_utils._engines import runtime
from ansible_collections.gpufleet.core.plugins.module_utils._engines.docker import daemon_json
from ansible_collections.gpufleet.core.plugins.module_utils._engines.docker.installation import Docker
from ansible_collections.gpufleet.core.plugins.module_utils._engines.docker.merge_rules import SettingsRequest
from ansible_collections.gpufleet.core.plugins.module_utils._engines.request_rules import RuntimeRequest
from ansible_collections.gpufleet.core.plugins.module_utils._toolkit import toml_config

from tests.editing import snapshot, write

FILES = {
    "docker": ("etc/docker/daemon.json", '{"debug": true}\n'),
    "containerd": ("etc/containerd/config.toml", "version = 2\n"),
    "crio": ("etc/crio/crio.conf.d/99-nvidia.toml", "[crio]\n"),
}
FORK = multiprocessing.get_context("fork")


def register(root, engine):
    runtime.edit(Run(backup=True), engine, RuntimeRequest(default=True), None, root=str(root))


def register_and_die(root, engine, step):
    """SIGKILL at the step-th line that is run in the module through which all writes go."""
    lines = count()

    def trace(frame, event, _):
        if frame.f_code.co_filename != files.__file__ or frame.f_code.co_name in ("resolve", "under"):
            return None
        if event == "line" and next(lines) == step:
            os.kill(os.getpid(), signal.SIGKILL)
        return trace

    sys.settrace(trace)
    register(root, engine)


@pytest.mark.parametrize("engine", FILES)
def test_a_run_killed_at_any_step(tmp_path, engine):
    place, old = FILES[engine]
    model = write(tmp_path / "model" / place, old)
    register(tmp_path / "model", engine)
    new, seen = model.read_text(), set()
    for step in count():
        root = tmp_path / str(step)
        path = write(root / place, old)
        process = FORK.Process(target=register_and_die, args=(root, engine, step))
        process.start()
        process.join()
        if process.exitcode != -signal.SIGKILL:
            break
        seen.add(path.read_text())
        assert engine != "crio" or list(path.parent.iterdir()) == [path]
        register(root, engine)
        assert path.read_text() == new
        assert {content for name, content in snapshot(root).items() if name != str(path)} == {old.encode()}
        assert not list(root.rglob("*.gpufleet-new"))
    assert (process.exitcode, seen) == (0, {old, new})


@pytest.mark.parametrize("call", ["open", "fchmod", "fsync", "rename"])
def test_an_error_from_any_system_call_leaves_the_old_file_alone(tmp_path, monkeypatch, call):
    def fail(*_):
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    path = write(tmp_path / "a.toml", "x = 1\n")
    with monkeypatch.context() as patched:
        patched.setattr(os, call, fail)
        with pytest.raises(GpufleetError, match=f"{tmp_path}.*Input/output error"):
            toml_config.edit(Run(), str(path), {"x": 2})
    assert snapshot(tmp_path) == {str(path): b"x = 1\n"}


def add_keys(root, writer):
    for number in range(25):
        entry = {f"{writer}-{number}": "1"}
        toml_config.edit(Run(), f"{root}/new/a.toml", {"log-opts": entry})
        daemon_json.edit_settings(Run(), Docker(root=str(root)), SettingsRequest({"log-opts": entry}))


def test_eight_writers_at_once_lose_no_write(tmp_path):
    writers = [FORK.Process(target=add_keys, args=(tmp_path, writer)) for writer in range(8)]
    for process in writers:
        process.start()
    for process in writers:
        process.join()
    expected = {"log-opts": {f"{writer}-{number}": "1" for writer in range(8) for number in range(25)}}
    assert [process.exitcode for process in writers] == [0] * 8
    assert tomllib.loads((tmp_path / "new/a.toml").read_text()) == expected
    assert json.loads((tmp_path / "etc/docker/daemon.json").read_text()) == expected
