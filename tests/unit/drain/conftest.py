"""Daemons of the schedulers beside Slurm, on the simulated node."""

import os

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base import commands, state_file
from ansible_collections.gpufleet.core.plugins.module_utils._drain import by_daemon, holds

from tests.editing import write


@pytest.fixture(autouse=True)
def own_state(tmp_path, monkeypatch):
    monkeypatch.setattr(state_file, "DIRECTORY", str(tmp_path / "state"))
    monkeypatch.setattr(holds, "PATH", str(tmp_path / "state/drain.json"))
    monkeypatch.setattr(by_daemon, "host_name", lambda: "gpu1")


@pytest.fixture
def start_daemon(node, tmp_path):
    """Start a daemon whose commands are in the bin beside its own folder, and give its folder in /proc."""

    def start(name, program, user=0, **environment):
        write(tmp_path / f"apps/{name}/bin/{program}", "")
        folder = node.start(name)
        (folder / "exe").unlink()
        (folder / "exe").symlink_to(tmp_path / f"apps/{name}/sbin/{name}")
        write(folder / "status", f"Name:\t{name}\nUid:\t{user}\t998\t0\t998\n")
        write(folder / "environ", "".join(f"{key}={value}\0" for key, value in environment.items()))
        return folder

    return start


@pytest.fixture
def serve(node, monkeypatch):
    """Let a stand-in answer a daemon's commands, unless the test has given an answer. Gives the calls' settings."""

    def serve(daemon, answer):
        earlier, environments = commands.run, []

        def run(argv, timeout=30, env=None, cwd=None):
            given = earlier(argv, timeout, env, cwd)
            if f"/apps/{daemon}/bin/" not in argv[0] or given != (0, "", ""):
                return given
            environments.append(env)
            return commands.Result(*answer(os.path.basename(argv[0]), *argv[1:]))

        monkeypatch.setattr(commands, "run", run)
        return environments

    return serve
